// Package report renders SummaryLog as one self-contained HTML page, which has no script and makes no
// request. The page has the verdict of [summarizer.Summarizer.GetStatus], the charts that the catalog
// declares (see [catalog.Chart]), the sources, and every label's daily history.
//
//	err := report.Write(ctx, file, summarizer.Config{Catalog: builtIn, Pool: pool})
package report

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

var (
	//go:embed *.html.tmpl
	templateFiles embed.FS
	//go:embed page.css
	styleSheet template.CSS
)

// Write writes the report on the statistics of config.Catalog to w. It reads only SummaryLog, through
// config.Pool, and writes nothing if that fails. The page describes the time config.Now. An unhealthy
// verdict is shown on the page, and is no error.
func Write(ctx context.Context, w io.Writer, config summarizer.Config) error {
	status, err := summarizer.New(config).GetStatus(ctx)
	if err != nil {
		return err
	}
	statistics, err := readStatistics(ctx, config, status)
	if err != nil {
		return err
	}
	templates, err := template.New("").Funcs(templateFunctions).ParseFS(templateFiles, "*")
	if err != nil {
		return err
	}
	var html strings.Builder
	if err := templates.ExecuteTemplate(&html, "page.html.tmpl", buildPage(status, statistics)); err != nil {
		return err
	}
	_, err = bidiEscaper.WriteString(w, html.String())
	return err
}

// bidiEscaper shows the embedding, override and isolate controls as escapes. In a name from the data,
// they would reorder the text after them.
var bidiEscaper = strings.NewReplacer(
	"\u202a", `\u202a`, "\u202b", `\u202b`, "\u202c", `\u202c`, "\u202d", `\u202d`, "\u202e", `\u202e`,
	"\u2066", `\u2066`, "\u2067", `\u2067`, "\u2068", `\u2068`, "\u2069", `\u2069`,
)

var templateFunctions = template.FuncMap{
	"getStyleSheet": func() template.CSS { return styleSheet },
	"splitWords":    func(command string) []string { return strings.Split(command, " ") },
	"formatDate":    formatDate,
	"formatState":   formatState,
	"formatCount":   text.FormatCount[int],
	"formatAge":     text.FormatAge,
	"formatInteger": text.FormatNumber[int64],
	"formatNumber":  text.FormatNumber[float64],
	"formatPercent": func(percent float64) string { return fmt.Sprintf("%.3g%%", percent) },
}

func formatDate(t time.Time) string { return t.UTC().Format("2 Jan 2006") }

// page is the template's data, in display order.
type page struct {
	Time          time.Time
	Verdict       verdictView
	Headlines     []*statisticView
	ChartSections []section
	Series        []*statisticView // each is a section of its own
	EmptyCharts   []*statisticView // listed in one line
	Sources       []summarizer.SourceStatus
	Groups        []section // of every statistic
}

type section struct {
	Title      string
	Statistics []*statisticView
}

func buildPage(status summarizer.Status, statistics []*statisticView) page {
	p := page{Time: status.Time.UTC(), Verdict: buildVerdict(status, statistics), Sources: status.Sources}
	chartsByKind := map[string][]*statisticView{}
	for _, s := range statistics {
		p.addToGroup(s)
		if s.Headline {
			p.Headlines = append(p.Headlines, s)
		}
		if !s.ChartView.isEmpty() {
			chartsByKind[s.Chart.Kind] = append(chartsByKind[s.Chart.Kind], s)
		} else if s.Chart != nil {
			p.EmptyCharts = append(p.EmptyCharts, s)
		}
	}

	// The longest lists come first, so that adjacent cards have similar heights.
	slices.SortStableFunc(chartsByKind[catalog.ChartBars], func(a, b *statisticView) int {
		return len(b.ChartView.MemberBars) + len(b.ChartView.Bars) - len(a.ChartView.MemberBars) - len(a.ChartView.Bars)
	})
	p.ChartSections = []section{
		{"Breakdowns", chartsByKind[catalog.ChartParts]},
		{"Top lists", chartsByKind[catalog.ChartBars]},
		{"Month by month", chartsByKind[catalog.ChartMonths]},
	}
	p.Series = chartsByKind[catalog.ChartSeries]
	return p
}

func (p *page) addToGroup(s *statisticView) {
	title := cmp.Or(s.Group, "Other")
	i := slices.IndexFunc(p.Groups, func(group section) bool { return group.Title == title })
	if i < 0 {
		i, p.Groups = len(p.Groups), append(p.Groups, section{Title: title})
	}
	p.Groups[i].Statistics = append(p.Groups[i].Statistics, s)
}
