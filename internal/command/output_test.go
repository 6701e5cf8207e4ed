package command

import (
	"errors"
	"strings"
	"testing"
)

func TestPrintJSON_ErrorFields(t *testing.T) {
	var output strings.Builder
	cmd := &Invocation{Stdout: &Output{writer: &output}}
	cmd.printJSON(struct {
		Failed  error `json:"failed"`
		Nil     error `json:"nil"`
		Omitted error `json:"omitted,omitzero"`
	}{Failed: errors.New("invalid \xff")})
	if expected := "{\"failed\":\"invalid \ufffd\",\"nil\":null}\n"; output.String() != expected {
		t.Errorf("expected %q, actual %q", expected, output.String())
	}
}

func TestPrintCSV_EscapesFormulas(t *testing.T) {
	var actual strings.Builder
	invocation := Invocation{Stdout: &Output{writer: &actual}}

	cells := []string{"=1+1", " @SUM(A1)", "+x", "-x", "\tx", "-5", "-0.5", `a,"b"`, "a=b"}
	invocation.PrintCSV([]string{"cell"}, cells, func(cell string) []string { return []string{cell} })
	expected := "cell\n'=1+1\n' @SUM(A1)\n'+x\n'-x\n'\tx\n-5\n-0.5\n\"a,\"\"b\"\"\"\na=b\n"
	if actual.String() != expected {
		t.Errorf("expected %q, actual %q", expected, actual.String())
	}
}
