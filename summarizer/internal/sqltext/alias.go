package sqltext

// ResolveAlias returns the name in `FROM name [AS] alias`, or "" unless the tokens give that alias to
// exactly one name.
func ResolveAlias(tokens []Token, alias string) string {
	resolved := ""
	for i := 1; i+1 < len(tokens); i++ {
		previous, name, next := tokens[i-1], tokens[i], tokens[i+1]
		if next.Is("as") && i+2 < len(tokens) {
			next = tokens[i+2]
		}
		followsFrom := previous.Is("from") || previous.Is("join") || previous.Is(",")
		if !followsFrom || !name.IsName() || !next.IsName() || next.Text != alias {
			continue
		}
		if resolved != "" && resolved != name.Text {
			return ""
		}
		resolved = name.Text
	}
	return resolved
}
