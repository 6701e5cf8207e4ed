package testenv

import (
	"encoding/json/v2"
	"io"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

// ValidateCycloneDX fails the test unless the documents pass CycloneDX's own 1.6 schema.
func ValidateCycloneDX(t *testing.T, documents ...[]byte) {
	t.Helper()
	dir := GlobTestData(t, "cyclonedx")[0]
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat = true
	compiler.LoadURL = func(url string) (io.ReadCloser, error) { return os.Open(filepath.Join(dir, path.Base(url))) }
	schema := Must(compiler.Compile("bom-1.6.schema.json"))(t)
	for _, document := range documents {
		var value any
		NoError(t, json.Unmarshal(document, &value))
		NoError(t, schema.Validate(value))
	}
}
