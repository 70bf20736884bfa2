package config

import (
	"reflect"
	"time"
)

// Shape is the form of a key's value.
type Shape string

// The shapes.
const (
	ShapeString   Shape = "string"
	ShapeInteger  Shape = "int"
	ShapeNumber   Shape = "number"
	ShapeBool     Shape = "bool"
	ShapeDuration Shape = "duration"
	ShapeTime     Shape = "time"
	ShapeList     Shape = "list"     // of strings
	ShapeIntegers Shape = "integers" // a list of them
	ShapeMap      Shape = "map"      // from names to strings
	ShapeSwitches Shape = "switches" // from names to booleans
	ShapeCounts   Shape = "counts"   // from names to integers
	ShapeLists    Shape = "lists"    // from names to lists of strings
	ShapeTables   Shape = "tables"   // a list of them
)

// Key is a key of a runner entry that takes effect.
type Key struct {
	// Path is dotted and starts below [[runners]], as in "cache.s3.BucketName".
	Path  string
	Shape Shape
}

// RunnerKeys returns the keys of Runner and its tables, in the order of their fields.
func RunnerKeys() []Key { return keysOf("", reflect.TypeFor[Runner]()) }

func keysOf(path string, t reflect.Type) []Key {
	if !isTable(t) {
		return []Key{{path, shapeOf(t)}}
	}
	var keys []Key
	for i, name := range fieldNames(t) {
		keys = append(keys, keysOf(joinKey(path, name), t.Field(i).Type)...)
	}
	return keys
}

func shapeOf(t reflect.Type) Shape {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Duration]():
		return ShapeDuration
	case t == reflect.TypeFor[time.Time]():
		return ShapeTime
	case kind == reflect.Pointer:
		return shapeOf(t.Elem())
	case kind == reflect.String:
		return ShapeString
	case kind == reflect.Float64:
		return ShapeNumber
	case kind == reflect.Bool:
		return ShapeBool
	case kind == reflect.Slice && isTable(t.Elem()):
		return ShapeTables
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Int64:
		return ShapeIntegers
	case kind == reflect.Slice:
		return ShapeList
	case kind == reflect.Map && t.Elem().Kind() == reflect.Bool:
		return ShapeSwitches
	case kind == reflect.Map && t.Elem().Kind() == reflect.Int:
		return ShapeCounts
	case kind == reflect.Map && t.Elem().Kind() == reflect.Slice:
		return ShapeLists
	case kind == reflect.Map:
		return ShapeMap
	default:
		return ShapeInteger
	}
}
