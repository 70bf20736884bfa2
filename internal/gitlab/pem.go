package gitlab

import "strings"

// JoinPEM returns the certificates of both texts. Either may be empty.
func JoinPEM(first, second string) string {
	switch {
	case strings.Contains(first, second):
		return first
	case first == "":
		return second
	}
	return strings.TrimSuffix(first, "\n") + "\n" + second
}
