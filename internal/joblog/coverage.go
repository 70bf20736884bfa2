package joblog

import "regexp"

// GitLab takes a job's coverage from the last line of the log that matches the job's pattern,
// and that is often as loose as /\d+%/ or /\d+\.\d+/.
var likeCoverage = regexp.MustCompile(`(\d)( ?%|\.\d)`)

// wordJoiner is an invisible character that breaks a match.
const wordJoiner = "\u2060"

// AvoidCoverageMatches keeps later messages from matching a coverage pattern, even one that quotes a name
// such as "go-1.26" or an IP address. Call it once the script has ended.
func (l *Log) AvoidCoverageMatches() { l.avoidsCoverage.Store(true) }

func withoutCoverage(text string) string {
	for likeCoverage.MatchString(text) { // matches overlap in "1.2.3"
		text = likeCoverage.ReplaceAllString(text, "${1}"+wordJoiner+"${2}")
	}
	return text
}
