package crit

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the items of a file. The file holds a record, an envelope, a dictionary, a change,
// or a CVE JSON 5 or OSV document with records under x_crit; or an array of those; or JSON Lines of
// those. It is UTF-8, or UTF-16 with a byte-order mark. A CVE or OSV document without records has no
// items, and neither do the CVE List's index files.
//
// In JSON Lines, an invalid line yields an item with Err set, and reading continues. Any other
// invalid file yields only such an item.
func Read(file io.Reader) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		data, err := readPrefix(file)
		if err != nil {
			yield(Item{Err: err})
			return
		}
		decoded, err := decodeFile(data)
		switch {
		case len(data) <= MaxFileBytes && err != nil:
			yield(Item{Err: err})
		case len(data) <= MaxFileBytes:
			yieldItems(&Source{Data: data}, decoded, yield)
		case isJSONLines(decoded.text):
			yieldChunks(io.MultiReader(bytes.NewReader(data), file), yield)
		case !isCVEIndexPrefix(decoded):
			yield(Item{Err: newTooLargeError(MaxFileBytes)})
		}
	}
}

// readPrefix reads up to one byte more than MaxFileBytes, which identifies a file that is too large.
func readPrefix(reader io.Reader) ([]byte, error) {
	var buffer bytes.Buffer
	if file, ok := reader.(fs.File); ok {
		// Growing the buffer would take most of the time that reading a small file takes.
		if info, err := file.Stat(); err == nil {
			buffer.Grow(int(min(info.Size(), MaxFileBytes)) + bytes.MinRead + 1)
		}
	}
	_, err := buffer.ReadFrom(io.LimitReader(reader, MaxFileBytes+1))
	return buffer.Bytes(), err
}

// yieldItems yields the items of a file that is entirely in memory.
func yieldItems(source *Source, file span, yield func(Item) bool) {
	if isJSONLines(file.text) {
		yieldLines(source, file.text, 1, yield)
		return
	}
	for _, item := range findItems(file) {
		item.Source = source
		if !yield(item) {
			return
		}
	}
}

// isJSONLines reports whether text is not one JSON value and has a complete object on one of its
// first two lines. The second line is tested so that an invalid first line does not fail the file.
func isJSONLines(text []byte) bool {
	isJSON := func(value jsontext.Value) bool { return value.IsValid(permissiveSyntax) }
	first, rest, _ := bytes.Cut(bytes.TrimLeft(text, jsonWhitespace), []byte("\n"))
	second, _, _ := bytes.Cut(bytes.TrimLeft(rest, jsonWhitespace), []byte("\n"))
	if len(second) == 0 {
		return false
	}
	if isJSON(first) {
		return first[0] == '{'
	}
	// An invalid array or indented object may also have a complete object as its second line.
	opensDocument := first[0] == '[' || string(bytes.TrimSpace(first)) == "{"
	return !opensDocument && second[0] == '{' && isJSON(second) && !isJSON(text)
}

// yieldLines yields the items of each non-blank line, and reports whether to continue.
func yieldLines(source *Source, text []byte, lineNumber int, yield func(Item) bool) bool {
	offset := 0
	for line := range bytes.Lines(text) {
		content := bytes.TrimRight(line, jsonWhitespace)
		if len(content) > 0 {
			for _, item := range findItems(span{text: content, firstLine: lineNumber, end: len(content)}) {
				item.Source, item.Line, item.lineOffset = source, lineNumber, offset
				if !yield(item) {
					return false
				}
			}
		}
		lineNumber++
		offset += len(line)
	}
	return true
}

// yieldChunks yields the items of JSON Lines that exceed MaxFileBytes.
func yieldChunks(file io.Reader, yield func(Item) bool) {
	decoded := bufio.NewReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	lineNumber := 1
	for {
		chunk, err := readChunk(decoded)
		if !yieldLines(&Source{Data: chunk}, chunk, lineNumber, yield) || errors.Is(err, io.EOF) {
			return
		}
		lineNumber += bytes.Count(chunk, []byte("\n"))
		if err != nil {
			yield(Item{Line: lineNumber, Err: err})
			return
		}
	}
}

// readChunk reads complete lines until it has 4 MiB. With an error, it returns the preceding lines.
func readChunk(reader *bufio.Reader) ([]byte, error) {
	const minChunkBytes = 4 << 20
	chunk := make([]byte, 0, minChunkBytes+64<<10)
	for lineStart := 0; lineStart < minChunkBytes; {
		fragment, err := reader.ReadSlice('\n')
		chunk = append(chunk, fragment...)
		switch {
		case len(chunk)-lineStart > MaxFileBytes:
			return chunk[:lineStart], fmt.Errorf("%w: the line is longer than the limit of %d bytes, so the rest of the file is not read",
				ErrUnparseable, MaxFileBytes)
		case err == nil:
			lineStart = len(chunk)
		case errors.Is(err, io.EOF):
			return chunk, err // The last line needs no line ending.
		case !errors.Is(err, bufio.ErrBufferFull):
			return chunk[:lineStart], err
		}
	}
	return chunk, nil
}

// StdinPath is the path that stands for standard input.
const StdinPath = "-"

// FindFiles replaces each directory in paths with its .json, .jsonl and .ndjson files at any depth,
// except hidden ones and .vex.json. An unreadable path is kept, for [ReadFile] to report.
func FindFiles(paths ...string) []string {
	var files []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if path == StdinPath || err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		// Unlike filepath.WalkDir, this follows a path that is itself a symbolic link.
		_ = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
			base := strings.ToLower(filepath.Base(name))
			isHidden := name != "." && strings.HasPrefix(base, ".")
			isInput := slices.Contains([]string{".json", ".jsonl", ".ndjson"}, filepath.Ext(base)) && !strings.HasSuffix(base, ".vex.json")
			switch {
			case isHidden && entry.IsDir():
				return fs.SkipDir
			case err != nil, isInput && !isHidden && !entry.IsDir():
				files = append(files, filepath.Join(path, name))
			}
			return nil
		})
	}
	return files
}

// OpenFile opens a file for reading, or standard input for [StdinPath].
func OpenFile(path string) (io.ReadCloser, error) {
	if path == StdinPath {
		return io.NopCloser(os.Stdin), nil
	}
	return os.Open(path)
}

// ReadFile is [Read] for the file that [OpenFile] opens. It sets each item's File to path.
func ReadFile(path string) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		file, err := OpenFile(path)
		if err != nil {
			yield(Item{File: path, Err: err})
			return
		}
		defer file.Close()
		for item := range Read(file) {
			item.File = path
			if !yield(item) {
				return
			}
		}
	}
}
