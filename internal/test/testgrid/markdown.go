package testgrid

import (
	"regexp"
	"strings"
)

// example is a fenced block of commands, and the output that the page shows for it.
type example struct {
	line     int
	language string
	code     string
	output   *string
}

var fence = regexp.MustCompile("(?ms)^(<!-- not run: [^\n]+ -->\n+)?```(\\w*)\n(.*?)^```$")

func findExamples(page string) []example {
	var examples []example
	exampleEnd := -1
	for _, at := range fence.FindAllStringSubmatchIndex(page, -1) {
		skipped, language, body := at[2] >= 0, page[at[4]:at[5]], page[at[6]:at[7]]
		switch {
		case skipped:
		case language == "sh" || language == "sql":
			examples = append(examples, example{line: 1 + strings.Count(page[:at[4]], "\n"), language: language, code: body})
			exampleEnd = at[1]
		case language == "text" && exampleEnd >= 0 && strings.TrimSpace(page[exampleEnd:at[0]]) == "":
			examples[len(examples)-1].output = &body
		}
	}
	return examples
}

var rule = regexp.MustCompile(`-{2,}`)

// shows reports whether a page's output stands for the real one. Widths of
// columns do not count, "..." stands for any part of a line, and a line of it for any lines.
func shows(shown, real string) bool {
	pattern := regexp.QuoteMeta("\n" + squeeze(shown))
	pattern = strings.ReplaceAll(pattern, "\n"+`\.\.\.`+"\n", "\n(?:.*\n)*")
	pattern = strings.ReplaceAll(pattern, `\.\.\.`, ".*")
	return regexp.MustCompile(`\A` + pattern + `\z`).MatchString("\n" + squeeze(real))
}

func squeeze(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if words := strings.Fields(rule.ReplaceAllString(line, "--")); len(words) > 0 {
			out.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return out.String()
}
