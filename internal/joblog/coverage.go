package joblog

import "regexp"

// GitLab takes a job's coverage from the last line of the log that matches the job's pattern,
// and that is often as loose as /\d+%/ or /\d+\.\d+/.
var likeCoverage = regexp.MustCompile(`(\d)( ?%|\.\d)`)

// wordJoiner has no width.
const wordJoiner = "\u2060"

// AvoidCoverageMatches is for when the script has ended. From then on, no message matches such a pattern,
// even one that quotes a name such as "go-1.26" or an IP address.
func (l *Log) AvoidCoverageMatches() { l.avoidsCoverage.Store(true) }

func withoutCoverage(text string) string {
	for likeCoverage.MatchString(text) { // matches overlap in "1.2.3"
		text = likeCoverage.ReplaceAllString(text, "${1}"+wordJoiner+"${2}")
	}
	return text
}
