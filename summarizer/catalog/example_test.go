package catalog_test

import (
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func ExampleRead() {
	c, err := catalog.Read(strings.NewReader(`
parameters: {feed: CISA}
sources: [{table: Kev}]
statistics:
  - label: kev_feed
    expr: rows of one feed
    timeout: 1m
    query: SELECT count(*) AS value FROM "Kev" k WHERE k.source = $feed
`))
	if err != nil {
		log.Fatal(err)
	}
	statistic := c.Find("kev_feed")
	statement := c.BuildStatement(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), statistic)
	fmt.Println(statement.SQL)
	fmt.Printf("%s\n", statement.ListValues())
	fmt.Println(catalog.ListTables(statistic.Sources))
	// Output:
	// SELECT count(*) AS value FROM "Kev" k WHERE k.source = $2
	// [2026-01-01T00:00:00Z CISA]
	// [Kev]
}
