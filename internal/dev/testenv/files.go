package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// Skip skips a test that lacks a prerequisite. With VDBKIT_NO_SKIP set, as in CI, it fails the test.
func Skip(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("VDBKIT_NO_SKIP") != "" {
		t.Fatal("VDBKIT_NO_SKIP is set, and " + reason)
	}
	t.Skip(reason)
}

// RequireProgram returns the path of a program, or skips the test.
func RequireProgram(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Skip(t, name+" is not on the PATH")
	}
	return path
}

// GlobTestData returns the third-party files that match pattern under VDBKIT_TESTDATA, or skips the test.
func GlobTestData(t *testing.T, pattern string) []string {
	t.Helper()
	root := os.Getenv("VDBKIT_TESTDATA")
	if root == "" {
		Skip(t, "VDBKIT_TESTDATA is not set")
	}
	files := Must(filepath.Glob(filepath.Join(root, pattern)))(t)
	if len(files) == 0 {
		t.Fatalf("no file matches %s in %s", pattern, root)
	}
	return files
}

// ReadFile returns the contents of a file.
func ReadFile(t TB, path string) []byte {
	t.Helper()
	return Must(os.ReadFile(path))(t)
}

// EncodeVariants returns a UTF-8 file as editors and shells save it, by the name of the variant.
func EncodeVariants(t TB, original []byte) map[string][]byte {
	crlf := bytes.ReplaceAll(original, []byte("\n"), []byte("\r\n"))
	encodeUTF16 := func(order unicode.Endianness) []byte {
		return Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(crlf))(t)
	}
	return map[string][]byte{
		"BOM":                    append([]byte("\uFEFF"), original...),
		"CRLF":                   crlf,
		"trailing blank lines":   []byte(strings.TrimSpace(string(original)) + "\n\n\n"),
		"UTF-16 from PowerShell": encodeUTF16(unicode.LittleEndian),
		"UTF-16, big-endian":     encodeUTF16(unicode.BigEndian),
	}
}
