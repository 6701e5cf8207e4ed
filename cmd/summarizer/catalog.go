package main

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func newListCommand() *cli.Command {
	return &cli.Command{
		Name:  "list",
		Usage: "list the catalog's statistics and sources",
		Description: `It needs no database.

Examples:
  summarizer list --json
  summarizer list --source TABLE`,
		Flags:  []cli.Flag{&cli.StringSliceFlag{Name: "source", Usage: "list only the statistics that read `TABLE`"}},
		Action: newAction(needsNoPool, listCatalog),
	}
}

type listOutput struct {
	Statistics []definition       `json:"statistics"`
	Sources    []sourceDefinition `json:"sources"`
}

// definition is a statistic in the output of list and show.
type definition struct {
	Label       string   `json:"label"`
	Title       string   `json:"title"`
	Group       string   `json:"group"`
	Description string   `json:"description"`
	Unit        string   `json:"unit,omitzero"`
	Scale       int64    `json:"scale"`
	Expr        string   `json:"expr,omitzero"`
	Fingerprint string   `json:"fingerprint,omitzero"`
	Sources     []string `json:"sources"`
	Timeout     string   `json:"timeout,omitzero"`
	MaxAge      string   `json:"max_age"`
	MaxDrop     string   `json:"max_drop,omitzero"`
	MaxRise     string   `json:"max_rise,omitzero"`
	Expands     string   `json:"expands,omitzero"`
	Watched     bool     `json:"watched"`
	Query       string   `json:"query,omitzero"`
}

type sourceDefinition struct {
	Table        string   `json:"table"`
	Timeout      string   `json:"timeout"`
	MaxAge       *string  `json:"max_age,omitzero"`
	MaxDrop      string   `json:"max_drop,omitzero"`
	MaxRise      string   `json:"max_rise,omitzero"`
	IgnoredFeeds []string `json:"ignored_feeds,omitzero"`
	Labels       []string `json:"labels"`
}

func listCatalog(_ context.Context, cmd *command.Invocation, config summarizer.Config) (err error) {
	statistics := config.Catalog.Statistics
	if cmd.IsSet("source") {
		if statistics, err = config.Catalog.SelectBySource(cmd.StringSlice("source")...); err != nil {
			return err
		}
	}
	sources := config.Catalog.ListSources(statistics...)
	var output listOutput
	for _, statistic := range statistics {
		output.Statistics = append(output.Statistics, newDefinition(statistic))
	}
	for _, s := range sources {
		output.Sources = append(output.Sources, sourceDefinition{
			s.Table, s.Timeout.String(), includeIf(s.MaxAge > 0, s.MaxAge.String()), formatLimit(s.MaxDrop), formatLimit(s.MaxRise), s.IgnoredFeeds, s.Labels,
		})
	}
	cmd.PrintResult(output, func() { printCatalogTables(cmd, statistics, sources) })
	return nil
}

func printCatalogTables(cmd *command.Invocation, statistics []*catalog.Statistic, sources []*catalog.Source) {
	cmd.PrintTable("LABEL\tGROUP\tTIMEOUT\tSOURCES\tDESCRIPTION", statistics, func(s *catalog.Statistic) []string {
		timeout := catalog.FormatDuration(s.Timeout)
		if s.Watched {
			timeout = "watched"
		}
		return []string{s.Label, s.Group, timeout, strings.Join(catalog.ListTables(s.Sources), ","), strings.Join(strings.Fields(s.Description), " ")}
	})
	if len(sources) == 0 {
		return
	}
	cmd.PrintLine("")
	cmd.PrintTable("SOURCE\tMAX AGE\tMAX DROP\tMAX RISE\tLABELS\tIGNORED FEEDS", sources, func(s *catalog.Source) []string {
		maxAge := "-"
		if s.MaxAge > 0 {
			maxAge = catalog.FormatDuration(s.MaxAge)
		}
		maxDrop, maxRise := cmp.Or(formatLimit(s.MaxDrop), "-"), cmp.Or(formatLimit(s.MaxRise), "-")
		return []string{s.Table, maxAge, maxDrop, maxRise, strconv.Itoa(len(s.Labels)), strings.Join(s.IgnoredFeeds, ",")}
	})
}

func newDefinition(s *catalog.Statistic) definition {
	d := definition{
		Label: s.Label, Title: s.Title, Group: s.Group, Description: strings.TrimSpace(s.Description), Unit: s.Unit, Scale: s.Scale,
		Expr: s.Expr, Fingerprint: s.Fingerprint, Sources: catalog.ListTables(s.Sources), Expands: s.Expands, Watched: s.Watched,
		MaxAge: s.MaxAge.String(), MaxDrop: formatLimit(s.MaxDrop), MaxRise: formatLimit(s.MaxRise),
	}
	if !s.Watched {
		d.Timeout = s.Timeout.String()
	}
	return d
}

// formatLimit returns "" for no limit.
func formatLimit(limit *catalog.Percent) string {
	if limit == nil {
		return ""
	}
	return limit.String()
}

func newCatalogCommand() *cli.Command {
	return &cli.Command{
		Name:  "catalog",
		Usage: "print the effective catalog, with a site's changes merged in",
		Description: `It needs no database.

Example:
  summarizer catalog --catalog site.yaml`,
		Action: newAction(needsNoPool, func(_ context.Context, cmd *command.Invocation, config summarizer.Config) error {
			var yaml strings.Builder
			if err := config.Catalog.WriteYAML(&yaml); err != nil {
				return err
			}
			cmd.PrintResult(map[string]string{"catalog": getCatalogName(cmd), "yaml": yaml.String()}, func() { printCode(cmd, yaml.String()) })
			return nil
		}),
	}
}
