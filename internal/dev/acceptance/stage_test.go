package acceptance_test

import (
	"bytes"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

func TestStage_ContinuesAfterFailedUpload(t *testing.T) {
	t.Parallel()
	failOneUpload := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, sample.FormatID(2)) {
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprint(w, "<Error><Code>KeyTooLongError</Code></Error>")
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	d := newDeployment(t, NewDatabase(t), failOneUpload)
	const count = 600 // More than one batch.
	file := writeTempFile(t, "feed.jsonl", bytes.Join(sample.NewEnvelopes(count), []byte("\n")))

	type report struct {
		Staged int
		Failed []struct{ Line int }
		Drain  struct{ Created int }
	}
	result := decodeJSON[report](t, d.run(3, "crit-publisher", "stage", "--drain", "--json", file))
	Equal(t, "staged and published", []int{result.Staged, result.Drain.Created}, []int{count - 1, count - 1})
	Equal(t, "failed", result.Failed, []struct{ Line int }{{Line: 3}})

	var archived []string
	for object, err := range d.store.List(t.Context(), "crit-publisher/files/") {
		NoError(t, err)
		archived = append(archived, filepath.Base(object.Key))
	}
	Equal(t, "archived", archived, []string{"feed.jsonl"})
}
