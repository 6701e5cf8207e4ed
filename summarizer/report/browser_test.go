package report_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

// Viewport widths, in CSS pixels.
const (
	phoneWidth   = 320
	desktopWidth = 1280
)

// tab is a report that is open in a browser.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// The tests run one after another, and share one browser. TestMain stops it.
var (
	browser     context.Context
	stopBrowser = func() {}
)

func getBrowser(t *testing.T) context.Context {
	t.Helper()
	if browser != nil {
		return browser
	}
	// On GitHub's runners only google-chrome can start its sandbox. chromedp disables that only for root.
	program, err := exec.LookPath("google-chrome")
	if err != nil {
		program = RequireProgram(t, "chromium")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true))
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	stopBrowser = func() {
		cancel()
		stopAllocator()
	}
	NoError(t, chromedp.Do(ctx))
	browser = ctx
	return browser
}

// openTab loads html at desktopWidth. The test fails if the page requests anything else from its server.
func openTab(t *testing.T, html string) tab {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			t.Errorf("the page requested %s", r.URL)
		}
		fmt.Fprint(w, html)
	}))
	t.Cleanup(server.Close)

	ctx, closeTab := chromedp.NewContext(getBrowser(t))
	t.Cleanup(closeTab)

	NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(desktopWidth, 900), chromedp.Navigate(server.URL)))
	return tab{t, ctx}
}

func (b tab) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	NoError(b.t, chromedp.Do(b.ctx, actions...))
}

// emulateMedia sets the medium, "screen" or "print", and the color scheme, "light" or "dark".
func (b tab) emulateMedia(medium, scheme string) {
	b.t.Helper()
	Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: medium, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))(b.t)
}

// emulateScreen sets the width of a touch screen, and the text size in percent.
func (b tab) emulateScreen(width int64, textPercent int) {
	b.t.Helper()
	b.runActions(chromedp.EmulateViewport(width, 800, chromedp.EmulateTouch))
	b.evaluateEach("html", fmt.Sprintf(`e.style.fontSize = "%d%%"`, textPercent))
}

// pressEnter opens a summary or follows a link with the keyboard.
func (b tab) pressEnter(selector string) {
	b.t.Helper()
	b.runActions(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(kb.Enter))
}

// tapSummary opens a summary by touch.
func (b tab) tapSummary(selector string) {
	b.t.Helper()
	b.runActions(chromedp.Tap(chromedp.CSS(selector)))
	WaitUntil(b.t, selector+" is open", func() bool { return b.evaluateEach(selector, "e.parentElement.open")[0] == "true" })
}

// openAllDetails opens every details element.
func (b tab) openAllDetails() {
	b.t.Helper()
	b.evaluateEach("html", `e.querySelectorAll("details").forEach(details => details.open = true)`)
}

// evaluateEach evaluates a JavaScript expression for each visible element e that matches selector.
func (b tab) evaluateEach(selector, expression string) []string {
	b.t.Helper()
	script := fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => String(%s))", selector, expression)
	return Must(chromedp.Run(b.ctx, chromedp.Evaluate[[]string](script)))(b.t)
}

// readTexts returns the rendered text of each visible element, on one line.
func (b tab) readTexts(selector string) []string {
	b.t.Helper()
	return b.evaluateEach(selector, `e.innerText.replace(/\s+/g, " ").trim()`)
}

func (b tab) expectTexts(selector string, expected ...string) {
	b.t.Helper()
	Equal(b.t, selector, b.readTexts(selector), expected)
}

// expectContains checks that one of the elements has part in its text.
func (b tab) expectContains(selector, part string) {
	b.t.Helper()
	texts := b.readTexts(selector)
	if !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, part) }) {
		b.t.Fatalf("%s: expected %q in one of %q", selector, part, texts)
	}
}

// expectNoMatch checks that some elements are visible, and that condition holds for none of them.
func (b tab) expectNoMatch(problem, selector, condition string) {
	b.t.Helper()
	matches := b.evaluateEach(selector, "("+condition+`) ? e.outerHTML.slice(0, 150) : ""`)
	if len(matches) == 0 {
		b.t.Fatalf("no visible element matches %s", selector)
	}
	matches = slices.DeleteFunc(matches, func(html string) bool { return html == "" })
	Equal(b.t, "elements "+problem, matches[:min(len(matches), 10)], nil)
}

// expectPrinted checks that the page's PDF has each of the texts.
func (b tab) expectPrinted(texts ...string) {
	b.t.Helper()
	extract := exec.CommandContext(b.ctx, RequireProgram(b.t, "pdftotext"), "-raw", "-", "-")
	extract.Stdin = bytes.NewReader(Must(chromedp.Run(b.ctx, chromedp.PrintToPDF()))(b.t))
	printed := removeSpaces(string(Must(extract.Output())(b.t)))
	isPrinted := func(text string) bool { return strings.Contains(printed, removeSpaces(text)) }
	Equal(b.t, "texts missing from the PDF", slices.DeleteFunc(slices.Clone(texts), isPrinted), nil)
}

func removeSpaces(text string) string { return strings.Join(strings.Fields(text), "") }

const hasOwnText = `[...e.childNodes].some(node => node.nodeType == Node.TEXT_NODE && node.data.trim())`

// expectNoOverflow checks that all text is within the viewport and within its card or cell, and that no
// number is broken across lines. A table of months scrolls, so it is exempt from the first.
func (b tab) expectNoOverflow() {
	b.t.Helper()
	b.expectNoMatch("wider than the viewport", "html", "e.scrollWidth > e.clientWidth")
	b.expectNoMatch("outside their box", "body *:not(.visually-hidden, .month-table table *)", hasOwnText+` && (() => {
		const range = document.createRange();
		range.selectNodeContents(e);
		const text = range.getBoundingClientRect();
		const box = e.closest(".cells li, .row > *, .card, body").getBoundingClientRect();
		return text.left < box.left - .5 || text.right > box.right + .5 || getComputedStyle(e).overflowX != "visible";
	})()`)
	b.expectNoMatch("with a broken number", "body *:not(code, .visually-hidden)", `[...e.childNodes].some(node =>
		node.nodeType == Node.TEXT_NODE && [...node.data.matchAll(/\d[\d,.]+\d/g)].some(match => {
			const range = document.createRange();
			range.setStart(node, match.index);
			range.setEnd(node, match.index + match[0].length);
			return range.getClientRects().length > 1;
		}))`)
	if len(b.readTexts(".months")) > 0 {
		b.expectNoMatch("overlapping the next column, or the text above", ".months li", `(() => {
			const number = e.querySelector("b").getBoundingClientRect(), column = e.getBoundingClientRect();
			return number.width > column.width + 2 || number.top < column.top - 2;
		})()`)
	}
}

// expectContrast checks that all text has the contrast of WCAG level AA. A printer may omit backgrounds,
// so with isPrint the background is white.
func (b tab) expectContrast(isPrint bool) {
	b.t.Helper()
	b.expectNoMatch("with low contrast", "body *", fmt.Sprintf(hasOwnText+` && (() => {
		const getLuminance = color => {
			const [r, g, b] = color.match(/[\d.]+/g).map(c => c / 255).map(c => c <= .04045 ? c / 12.92 : ((c + .055) / 1.055) ** 2.4);
			return .2126 * r + .7152 * g + .0722 * b + .05;
		};
		let opaque = e;
		while (getComputedStyle(opaque).backgroundColor == "rgba(0, 0, 0, 0)") opaque = opaque.parentElement;
		const foreground = getLuminance(getComputedStyle(e).color);
		const background = getLuminance(%t ? "rgb(255, 255, 255)" : getComputedStyle(opaque).backgroundColor);
		return Math.max(foreground / background, background / foreground) < 4.5;
	})()`, isPrint))
}

// expectScreenContrast calls expectContrast in both color schemes.
func (b tab) expectScreenContrast() {
	b.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		b.emulateMedia("screen", scheme)
		b.expectContrast(false)
	}
}
