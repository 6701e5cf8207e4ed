package acceptance_test

import (
	"bytes"
	"encoding/json/v2"
	"encoding/xml"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// iamPolicy is the subset of IAM that the example uses: Allow statements, with * only at the end of a resource.
type iamPolicy struct {
	Statement []struct {
		Action, Resource stringList
	}
}

// stringList is a JSON string or an array of strings.
type stringList []string

func (list *stringList) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(list))
}

// permission is an action on a path such as /vdbkit/some/key.
type permission struct{ action, path string }

func (p iamPolicy) allows(required permission) bool {
	resource := "arn:aws:s3:::BUCKET" + strings.TrimPrefix(required.path, "/vdbkit")
	matches := func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return pattern == resource || isPrefix && strings.HasPrefix(resource, prefix)
	}
	for _, statement := range p.Statement {
		if slices.Contains(statement.Action, required.action) && slices.ContainsFunc(statement.Resource, matches) {
			return true
		}
	}
	return false
}

// listRequiredPermissions returns the permissions that S3 requires, if every object has tags and annotations and the bucket has SSE-KMS.
func listRequiredPermissions(r *http.Request) []permission {
	path := r.URL.Path
	switch {
	case r.URL.Query().Has("list-type"), r.Method == http.MethodHead && path == "/vdbkit":
		return []permission{{"s3:ListBucket", strings.TrimSuffix(path, "/")}}
	case r.Method == http.MethodGet:
		return []permission{{"s3:GetObject", path}, {"kms:Decrypt", path}}
	case r.Method == http.MethodDelete:
		return []permission{{"s3:DeleteObject", path}}
	case r.Method == http.MethodPost:
		return listBatchDeletePermissions(r)
	}

	required := []permission{{"s3:PutObject", path}, {"kms:GenerateDataKey", path}}
	source, _ := url.PathUnescape(r.Header.Get("X-Amz-Copy-Source"))
	if source == "" {
		return required
	}
	required = append(required, permission{"s3:GetObject", "/" + source})
	if r.Header.Get("X-Amz-Tagging-Directive") != "REPLACE" {
		required = append(required, permission{"s3:GetObjectTagging", "/" + source}, permission{"s3:PutObjectTagging", path})
	}
	if r.Header.Get("X-Amz-Object-Annotation-Directive") != "EXCLUDE" {
		required = append(required, permission{"s3:GetObjectAnnotation", "/" + source}, permission{"s3:PutObjectAnnotation", path})
	}
	return required
}

func listBatchDeletePermissions(r *http.Request) []permission {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	var batch struct {
		Keys []string `xml:"Object>Key"`
	}
	_ = xml.Unmarshal(body, &batch) // The server rejects a malformed body.
	var required []permission
	for _, key := range batch.Keys {
		required = append(required, permission{"s3:DeleteObject", "/vdbkit/" + key})
	}
	return required
}

func TestIAMPolicy_AllowsEveryRequest(t *testing.T) {
	t.Parallel()
	var policy iamPolicy
	NoError(t, json.Unmarshal(ReadFile(t, filepath.Join(repositoryRoot, "examples/iam-policy.json")), &policy))
	d := newDeployment(t, NewDatabase(t), func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for _, required := range listRequiredPermissions(r) {
				if !policy.allows(required) {
					t.Errorf("the policy lacks %s on %s", required.action, required.path)
				}
			}
			server.ServeHTTP(w, r)
		})
	})

	d.run(0, "crit-publisher", "stage", "--drain", writeRecordsFile(t, 3))
	d.stageEnvelopes([][]byte{sample.NewEnvelope(3, 0, sample.RemoveFixDate)})
	NoError(t, d.store.Put(t.Context(), publisher.PendingPrefix+"unparseable.json", []byte("unparseable")))
	d.run(0, "crit-publisher", "--envelope", writeTempFile(t, "envelope.json", sample.NewEnvelope(5, 0))) // The drain archives it.
	d.run(3, "crit-publisher", drainPendingArgs...)
	withdraw := []string{"withdraw", sample.FormatID(0), "--provider=aws", "--service=ec2", "--resource-type=instance"}
	d.run(0, "crit-publisher", append(withdraw, "--reason=a test")...)
	d.run(0, "crit-publisher", append(withdraw, "--undo")...)
	Exec(t, d.pool, `TRUNCATE "CritRecord"`) // The repair reads the archive.
	d.run(0, "crit-publisher", "reconcile", "--repair")
	Equal(t, "records after the repair", d.countRows(`"CritRecord"`), 4)
	snapshotCount, _ := d.countObjects("crit-candidates/snapshots/")
	if snapshotCount == 0 {
		t.Error("no snapshot was written, so its permissions were not checked")
	}
	d.run(0, "crit-publisher", "status")
	expectContains(t, d.run(0, "crit-publisher", "show", "--json", sample.FormatID(1)), `"bomFormat"`) // Only --json reads the VEX.

	// A rejected envelope that passes on a replay is deleted from the rejected prefix.
	NoError(t, d.store.Put(t.Context(), publisher.RejectedPrefix+"now-valid.json", sample.NewEnvelope(4, 0)))
	expectContains(t, d.run(1, "crit-publisher", "--json", "--prefix", publisher.RejectedPrefix), `"created":1,`)
}
