package expression

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/berth-ci/berth/internal/gitlab"
)

const password = "correct horse"

func input(key string, kind gitlab.InputType, content string) gitlab.Input {
	return gitlab.Input{Key: key, Value: gitlab.InputValue{Type: kind, Content: json.RawMessage(content)}}
}

func newEvaluator(t *testing.T, more ...gitlab.Input) *Evaluator {
	t.Helper()
	secret := input("password", gitlab.StringInput, strconv.Quote(password))
	secret.Value.Sensitive = true
	evaluator, err := NewEvaluator(append(more,
		input("env", gitlab.StringInput, `"staging"`),
		input("empty", gitlab.StringInput, `""`),
		input("replicas", gitlab.NumberInput, `3`),
		input("debug", gitlab.BooleanInput, `false`),
		input("tags", gitlab.ArrayInput, `["smoke", "a&b", 2.50, null]`),
		input("db", gitlab.StructInput, `{"port": 5432, "hosts": ["a", "b"]}`),
		input("dry-run", gitlab.BooleanInput, `true`),
		input("nested", gitlab.StringInput, `"${{ job.inputs.env }}"`),
		secret,
	))
	if err != nil {
		t.Fatal(err)
	}
	return evaluator
}

func unchanged(text string) string { return text }

var values = map[string]string{
	`job.inputs.env`:            "staging",
	`job.inputs.empty`:          "",
	`job.inputs.replicas`:       "3",
	`job.inputs.debug`:          "false",
	`job.inputs.tags`:           `["smoke","a&b",2.5,null]`,
	`job.inputs.db`:             `{"hosts":["a","b"],"port":5432}`,
	`job.inputs.nested`:         "${{ job.inputs.env }}",
	`job.inputs.tags[1]`:        "a&b",
	`job.inputs.tags[3 - 1]`:    "2.5",
	`job.inputs.db.hosts[1]`:    "b",
	`job.inputs["dry-run"]`:     "true",
	`job['in' + 'puts'].env`:    "staging",
	"job\n\t. inputs . env\r\n": "staging",

	`null`:                          "<null>",
	`1.5e3`:                         "1500",
	`2E-4`:                          "0.0002",
	`1e21`:                          "1000000000000000000000",
	`-0`:                            "0",
	`"a\\\"\/\n\t\a\v b"`:           "a\\\"/\n\t\a\v b",
	`"\u00e9\ud83d\ude00"`:          "é😀",
	`"}} é"`:                        "}} é",
	`"\${{ x }}"`:                   "${{ x }}",
	`"\\${{ 1 }}"`:                  `\1`,
	`"<${{ "${{ 1 }}" }}>"`:         "<1>",
	`'it\'s \\ \n ${{ x }}'`:        `it's \ \n ${{ x }}`,
	`[]`:                            "[]",
	`[1, "a", [true],]`:             `[1,"a",[true]]`,
	`{}`:                            "{}",
	`{a: {"b-c": 1},}`:              `{"a":{"b-c":1}}`,
	`{a: {b: 1}}.a.b`:               "1",
	`{job: 1, (job.inputs.env): 2}`: `{"job":1,"staging":2}`,

	`1 + 2 * 3`:                    "7",
	`(1 + 2) * 3`:                  "9",
	`10 - 4 - 3`:                   "3",
	`10 / 4`:                       "2.5",
	`-7 % 3`:                       "-1",
	`- -+5`:                        "5",
	`-[1][0]`:                      "-1",
	`"a" + 'b'`:                    "ab",
	`1 + 1 == 2`:                   "true",
	`1 == "1"`:                     "false",
	`[1] != ["1"]`:                 "true",
	`null == null`:                 "true",
	`false < true`:                 "true",
	`"B" < "a"`:                    "true",
	`2 <= 2`:                       "true",
	`10 > 9`:                       "true",
	`2 >= 3`:                       "false",
	`[1, 2] < [1, 2, 0]`:           "true",
	`[2] > [1, 9]`:                 "true",
	`{a: 1, b: 2} == {b: 2, a: 1}`: "true",
	`{z: 9} < {a: 1, b: 1}`:        "true",
	`{a: 9} < {b: 1}`:              "true",
	`{a: 1} < {a: 2}`:              "true",
	`"ab" == "a" + "b"`:            "true",

	`job.inputs.empty || "default"`:                "default",
	`job.inputs.env || absent`:                     "staging",
	`job.inputs.debug && "-v" || ""`:               "",
	`true || false && false`:                       "true",
	`0 && job.inputs.password`:                     "0",
	`job.inputs.env == "staging" && 5 || 2`:        "5",
	`[!"", !0, ![], !{}, !null, !"0", !("" + "")]`: "[true,true,true,true,true,false,true]",

	`str(job.inputs.replicas + 1) + ".0"`: "4.0",
	`num("3.14") * 2`:                     "6.28",
	`num(2)`:                              "2",
	`bool("false")`:                       "true",
}

func TestWhatAnExpressionComesTo(t *testing.T) {
	for expression, want := range values {
		got, err := newEvaluator(t).Interpolate("${{ "+expression+" }}", unchanged)
		if got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", expression, got, err, want)
		}
	}
}

func TestTheTextAroundExpressionsStays(t *testing.T) {
	for template, want := range map[string]string{
		`echo "$A ${B} $$ {{ x }} }}" \n $`:          `echo "$A ${B} $$ {{ x }} }}" \n $`,
		`${{job.inputs.env}}-${{job.inputs.debug}}}`: "staging-false}",
		`\${{ github.sha }} ${{ 1 }}`:                "${{ github.sha }} 1",
		`${{{a:{b:1}}}}`:                             `{"a":{"b":1}}`,
	} {
		if got, err := newEvaluator(t).Interpolate(template, unchanged); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", template, got, err, want)
		}
	}
}

func TestOnlyWhatComesFromAnInputIsEscaped(t *testing.T) {
	const template = `a ${{ job.inputs.empty || "b" }} ${{ "c${{ job.inputs.env }}" + str(job.inputs.db.hosts[0]) }} ${{ job.inputs.db.hosts }}`
	got, err := newEvaluator(t).Interpolate(template, func(text string) string { return "<" + text + ">" })
	if want := `a b c<staging><a> <["a","b"]>`; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

var mistakes = map[string]string{
	`${{ }}`:                  "expected a value, but found }}",
	`${{ job.inputs.env + }}`: "expected a value, but found }}",
	`${{ job.inputs. }}`:      "expected a name after the dot, but found }}",
	`${{ 1 2 }}`:              `expected }}, but found "2"`,
	`${{ 1 = 1 }}`:            `expected }}, but found "="`,
	`${{ (1 }}`:               "expected ), but found }}",
	`${{ [1,,] }}`:            `expected a value, but found ","`,
	`${{ {a 1} }}`:            `expected :, but found "1"`,
	`${{ "\d" }}`:             "unknown escape",
	`${{ "\u12" }}`:           "unknown escape",
	`${{ 1e999 }}`:            "a number in it is too large",

	`${{ github.sha }}`:            `github is not defined: only job.inputs is. Write \${{`,
	`${{ job.name }}`:              `job has no "name", only inputs`,
	`${{ job.inputs.Env }}`:        `job.inputs has no "Env", only db, debug, dry-run,`,
	`${{ job.inputs.dry-run }}`:    `write job.inputs["dry-run"] for a name with a dash`,
	`${{ job.inputs.env.length }}`: "job.inputs.env is a string, which has no members",
	`${{ job.inputs.tags[4] }}`:    "job.inputs.tags has no element 4: its length is 4",
	`${{ job.inputs.tags[-1] }}`:   "has no element -1",
	`${{ job.inputs.tags[0.5] }}`:  "has no element 0.5",
	`${{ job.inputs.tags.first }}`: "its index must be a number, not a string",
	`${{ job.inputs.db[0] }}`:      "key must be a string, not a number",
	`${{ {1: 2} }}`:                "key must be a string, not a number",
	`${{ "a" + 1 }}`:               "+ does not apply to a string and a number",
	`${{ "a" * "b" }}`:             "* does not apply to a string and a string",
	`${{ -"a" }}`:                  "the sign - needs a number, not a string",
	`${{ 1 < "2" }}`:               "a number and a string have no order",
	`${{ 1 / 0 }}`:                 "divides by zero",
	`${{ 1 % 0 }}`:                 "divides by zero",
	`${{ 1e308 * 10 }}`:            "too large for a number",
	`${{ upper("a") }}`:            "there is no function upper",
	`${{ str(1, 2) }}`:             "str takes one argument, not 2",
	`${{ num("NaN") }}`:            "is not a number",
	`${{ num([]) }}`:               "num takes a string, not an array",

	`${{ job.inputs.password }}`:          `"password" is sensitive`,
	`${{ job.inputs.password == "x" }}`:   `"password" is sensitive`,
	`${{ !job.inputs["pass" + "word"] }}`: `"password" is sensitive`,
	`${{ job }}`:                          `"password" is sensitive`,
	`${{ job.inputs == job.inputs }}`:     `"password" is sensitive`,
}

func TestAMistakeIsNamedWithItsExpression(t *testing.T) {
	for expression, want := range mistakes {
		_, err := newEvaluator(t).Interpolate("echo ${{ 1 }} "+expression+" ${{ 2 }}", unchanged)
		failed, ok := errors.AsType[*Error](err)
		if !ok || failed.Expression != expression || !strings.Contains(failed.Cause.Error(), want) {
			t.Errorf("%s: got %v, want %s", expression, err, want)
		}
	}
}

func TestAnExpressionThatIsNotClosedIsNamedToTheEndOfItsLine(t *testing.T) {
	for template, want := range map[string]string{
		"echo ${{ job.inputs.env":         "${{ job.inputs.env: expected }}, but found the end of the text",
		"echo ${{ job.inputs.env } a\nls": `${{ job.inputs.env } a: expected }}, but found "}"`,
		"echo ${{ 'a }}":                  "${{ 'a }}: expected a closing ', but found the end of the text",
		`echo ${{ "a }}`:                  `${{ "a }}: expected a closing ", but found the end of the text`,
	} {
		if _, err := newEvaluator(t).Interpolate(template, unchanged); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", template, err, want)
		}
	}
}

func TestTheLimits(t *testing.T) {
	const tooMuch = "more than the limit of 4 MiB"
	large := input("large", gitlab.StringInput, strconv.Quote(strings.Repeat("x", 1<<20)))
	long := input("long", gitlab.ArrayInput, "["+strings.Repeat("0,", 90_000)+"0]")
	for name, c := range map[string]struct{ template, want string }{
		"length":           {"${{ '" + strings.Repeat("x", maxLength) + "' }}", "longer than the limit of 16 KiB"},
		"brackets":         {"${{ " + strings.Repeat("[", 5000) + " }}", "deeper than the limit of 100"},
		"signs":            {"${{ " + strings.Repeat("!", 5000) + "1 }}", "deeper than the limit of 100"},
		"strings":          {strings.Repeat(`${{ "`, 1000), "deeper than the limit of 100"},
		"many expressions": {strings.Repeat("${{ job.inputs.large }}", 5), tooMuch},
		"many long ones":   {strings.Repeat("${{ 1"+strings.Repeat(" ", 10_000)+"}}", 500), tooMuch},
		"concatenation":    {"${{ " + strings.Repeat("job.inputs.large + ", 500) + "'' }}", tooMuch},
		"many pieces":      {"${{ " + strings.Repeat("'x'+", 4000) + "'' }}", tooMuch},
		"an array":         {"${{ [" + strings.Repeat("job.inputs.long, ", 500) + "] }}", tooMuch},
		"comparisons":      {strings.Repeat("${{ job.inputs.long == job.inputs.long }}", 500), tooMuch},
		"keys":             {strings.Repeat("${{ !{(job.inputs.large): 1} }}", 500), tooMuch},
	} {
		if _, err := newEvaluator(t, large, long).Interpolate(c.template, unchanged); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %.200v, want %s", name, err, c.want)
		}
	}
	if got, err := newEvaluator(t, large).Interpolate(strings.Repeat("${{ job.inputs.large }}", 3), unchanged); len(got) != 3<<20 {
		t.Errorf("within the limits, got %d bytes and %v", len(got), err)
	}
}

func TestAnInputMustBeWhatItIsDeclaredAs(t *testing.T) {
	for want, bad := range map[string]gitlab.Input{
		"input 1 has no name":                                     input("", gitlab.StringInput, `"a"`),
		`the input "absent" has no usable value`:                  input("absent", gitlab.StringInput, ``),
		`the input "null" has no usable value`:                    input("null", gitlab.StringInput, `null`),
		`the input "huge" has no usable value`:                    input("huge", gitlab.NumberInput, `1e999`),
		`the input "a" has the unknown type "file"`:               input("a", "file", `"a"`),
		`the input "a" is declared as a number, but is a string`:  input("a", gitlab.NumberInput, `"1"`),
		`the input "a" is declared as an array, but is an object`: input("a", gitlab.ArrayInput, `{}`),
	} {
		if _, err := NewEvaluator([]gitlab.Input{bad}); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzInterpolate(f *testing.F) {
	for expression := range values {
		f.Add("a ${{ " + expression + " }} b")
	}
	for template := range mistakes {
		f.Add(template)
	}
	f.Fuzz(func(t *testing.T, template string) {
		got, err := newEvaluator(t).Interpolate(template, unchanged)
		failed, _ := errors.AsType[*Error](err)
		switch {
		case err != nil && (failed == nil || !strings.Contains(template, failed.Expression)):
			t.Errorf("the error names no expression of the text: %v", err)
		case !strings.Contains(template, opening) && got != template:
			t.Errorf("a text with no expression became %q", got)
		case utf8.ValidString(template) && !utf8.ValidString(got):
			t.Errorf("the result %q is not UTF-8", got)
		}
	})
}

// FuzzAStringStaysAsItIs writes a string in each of the ways that there are.
func FuzzAStringStaysAsItIs(f *testing.F) {
	for _, seed := range []string{"", "plain", `\${{ 1 }}`, `'"\`, "${{ job.inputs.env }}", "\x00\n é😀"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if !utf8.ValidString(content) || len(content) > maxLength/8 {
			t.Skip()
		}
		encoded, _ := json.Marshal(content)
		for _, template := range []string{
			"${{ job.inputs.given }}",
			`${{ "${{ [job.inputs.given][0] }}" + "" }}`,
			"${{ '" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(content) + "' }}",
			"${{ " + strings.ReplaceAll(string(encoded), opening, `\`+opening) + " }}",
			strings.ReplaceAll(content, opening, `\`+opening),
		} {
			got, err := newEvaluator(t, input("given", gitlab.StringInput, string(encoded))).Interpolate(template, unchanged)
			if got != content || err != nil {
				t.Errorf("%s: got %q, %v", template, got, err)
			}
		}
	})
}
