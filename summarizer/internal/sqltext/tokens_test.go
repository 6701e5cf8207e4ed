package sqltext_test

import (
	"slices"
	"testing"

	"github.com/vdbkit/vdbkit/summarizer/internal/sqltext"
)

var parametersBySQL = map[string][]string{
	`SELECT $1, $high_epss::float8+$n`:         {"1", "high_epss", "n"},
	`SELECT '$a', 'it''s $b', "$c""$d", $e`:    {"e"},
	`SELECT E'\'$a', '\', $b`:                  {"b"},
	"SELECT 1 -- it's $a\n, $b":                {"b"},
	`SELECT /* $a /* ' */ $b */ $c`:            {"c"},
	`SELECT $$ $a $$, $tag$ $$ $b $tag$, $c`:   {"c"},
	`SELECT price$usd, jsonb_path('$.a'), $é1`: {"é1"},
	`SELECT $run.days[1], $n, t.c`:             {"run.days", "n"},
	`SELECT $a, 'never closed $b`:              {"a"},
}

func TestTokenize_ParametersOutsideStringsAndComments(t *testing.T) {
	for sql, expected := range parametersBySQL {
		var actual []string
		for _, token := range sqltext.Tokenize(sql) {
			if token.Kind == sqltext.Parameter {
				actual = append(actual, token.Text)
			}
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%s: expected %q, actual %q", sql, expected, actual)
		}
	}
}

func FuzzTokenize(f *testing.F) {
	for sql := range parametersBySQL {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		end := 0
		tokens := sqltext.Tokenize(sql)
		for _, token := range tokens {
			if token.Start < end || token.End <= token.Start || token.End > len(sql) {
				t.Fatalf("%+v follows a token that ends at %d", token, end)
			}
			end = token.End
		}
	})
}
