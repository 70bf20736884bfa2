package config

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestEveryKeyIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range append(keysOf("", reflect.TypeFor[Config]()), RunnerKeys()...) {
		name := key.Path[strings.LastIndex(key.Path, ".")+1:]
		if key.Shape != ShapeTables && !strings.Contains(string(page), name+"`") {
			t.Errorf("docs/configuration.md lacks %s", key.Path)
		}
	}
}
