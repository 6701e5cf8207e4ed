package summarizer

import (
	"fmt"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/testenv"
)

func TestCompareMetadata_EveryKind(t *testing.T) {
	var c comparison
	c.compareMetadata(
		[]byte(`{"same": [1, 0.5, null, "\u0061"], "big": 9007199254740993, "a b": [{"n": 1}, 2], "type": [], "null": null, "twice": 1}`),
		[]byte(`{"same": [1.0, 5e-1, null, "a"], "big": 9007199254740992, "a b": [{"n": "1"}], "type": {}, "new": {"k": 1}, "twice": 2, "twice": 1}`))
	testenv.NoError(t, c.err)
	var differences []string
	for _, d := range c.differences {
		differences = append(differences, fmt.Sprintf("%s|%s|%s", d.Path, []byte(d.Base), []byte(d.Current)))
	}
	testenv.Equal(t, "differences", differences, []string{
		`metadata["a b"][0].n|1|"1"`,
		`metadata["a b"][1]|2|`,
		`metadata.big|9007199254740993|9007199254740992`,
		`metadata.new||{"k":1}`,
		`metadata.null|null|`,
		`metadata.type|[]|{}`,
	})
}
