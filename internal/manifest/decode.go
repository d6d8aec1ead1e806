package manifest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"
)

// decodeDocument returns the object of a document, or the items of its List.
func decodeDocument(source Source, data []byte, scheme *runtime.Scheme) (all []Manifest, faults []error) {
	var value any
	// Only this pass sees duplicates inside a providerConfig.
	if err := unmarshal(data, &value); err != nil {
		return nil, []error{fmt.Errorf("%s: %w", source, err)}
	}
	items, isList, err := itemsOf(value)
	if err != nil {
		return nil, []error{fmt.Errorf("%s: %w", source, err)}
	}
	for i, item := range items {
		if isList {
			source.Item = i + 1
		}
		if m, err := decodeObject(item, scheme); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", source, err))
		} else {
			m.Source = source
			all = append(all, m)
		}
	}
	return all, faults
}

// itemsOf returns the items of a List or an array, and otherwise value itself.
func itemsOf(value any) (items []any, isList bool, err error) {
	if items, ok := value.([]any); ok {
		return items, true, nil
	}
	fields, _ := value.(map[string]any)
	kind, _ := fields["kind"].(string)
	itemKind, isList := strings.CutSuffix(kind, "List")
	if _, hasItems := fields["items"]; !isList || itemKind != "" && !hasItems {
		return []any{value}, false, nil
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "items"}, name) {
			return nil, true, fmt.Errorf("unknown field %s in a List", quoteKey(name))
		}
	}
	items, ok := fields["items"].([]any)
	if !ok && fields["items"] != nil {
		return nil, true, errors.New("the items of a List are not a list")
	}
	// An API server leaves the kind out of the items of a SecretList.
	for _, item := range items {
		if item, ok := item.(map[string]any); ok && itemKind != "" && item["kind"] == nil && item["apiVersion"] == nil {
			item["apiVersion"], item["kind"] = fields["apiVersion"], itemKind
		}
	}
	return items, true, nil
}

func decodeObject(value any, scheme *runtime.Scheme) (Manifest, error) {
	fields, _ := value.(map[string]any)
	version, _ := fields["apiVersion"].(string)
	name, _ := fields["kind"].(string)
	if version == "" || name == "" {
		return Manifest{}, errors.New("it is not a Kubernetes object: it needs apiVersion and kind")
	}
	kind := schema.FromAPIVersionAndKind(version, name)
	made, _ := scheme.New(kind)
	obj, ok := made.(client.Object)
	if !ok {
		return Manifest{}, fmt.Errorf("unknown kind %.100q of %.100q%s", name, version, suggest(name, scheme))
	}
	if _, isSecret := obj.(*corev1.Secret); isSecret {
		if err := checkSecret(fields); err != nil {
			return Manifest{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	data, err := json.Marshal(fields)
	if err == nil {
		err = unmarshal(data, obj)
	}
	if err == nil && obj.GetName() == "" {
		err = errors.New("metadata.name is missing")
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", name, err)
	}
	return Manifest{Object: obj, JSON: data}, nil
}

func suggest(name string, scheme *runtime.Scheme) string {
	var known []string
	for kind := range scheme.AllKnownTypes() {
		made, _ := scheme.New(kind)
		if _, ok := made.(client.Object); ok && strings.EqualFold(kind.Kind, name) {
			known = append(known, kind.Kind+" of "+kind.GroupVersion().String())
		}
	}
	if slices.Sort(known); len(known) == 0 {
		return ""
	}
	return "; there is " + strings.Join(known, " and ")
}

// checkSecret names the key whose value is wrong, which the decoder does not.
func checkSecret(fields map[string]any) error {
	for _, field := range []string{"data", "stringData"} {
		values, _ := fields[field].(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, isText := values[key].(string)
			switch _, err := base64.StdEncoding.DecodeString(text); {
			case len(validation.IsConfigMapKey(key)) > 0:
				return fmt.Errorf(`a key of %s has characters other than letters, digits, "-", "_" and ".": is the space after a colon missing?`, field)
			case !isText:
				return fmt.Errorf("a value of %s is not text%s: put it in quotes", field, keyIfSet(key, values[key]))
			case field == "data" && err != nil:
				return fmt.Errorf("data[%s] is not base64: plain text goes in stringData", key)
			}
		}
	}
	return nil
}

// keyIfSet leaves out a key without a value: in "{a: b,c}" it is part of one.
func keyIfSet(key string, value any) string {
	if value == nil {
		return " (it is empty)"
	}
	return " (that of " + key + ")"
}

// number matches the one value that the decoder's own messages quote.
var number = regexp.MustCompile(`number [-+.\deE]+`)

// unmarshal decodes as the API server does with strict field validation.
func unmarshal(data []byte, into any) error {
	strict, err := strictjson.UnmarshalStrict(data, into)
	if err != nil {
		return errors.New(number.ReplaceAllString(strings.TrimPrefix(err.Error(), "json: "), "number"))
	}
	var faults []string
	for _, fault := range strict {
		var field strictjson.FieldError
		if errors.As(fault, &field) && !plainKey.MatchString(field.FieldPath()) {
			field.SetFieldPath(withheld)
		}
		faults = append(faults, fault.Error())
	}
	if len(faults) > 0 {
		return errors.New(strings.Join(faults, ", "))
	}
	return nil
}

// plainKey matches keys and paths. Anything else may be a misplaced value.
var plainKey = regexp.MustCompile(`^[\pL\d_./\[\]-]{1,200}$`)

const withheld = "(not shown: it looks like a value)"

func quoteKey(key string) string {
	if !plainKey.MatchString(key) {
		return withheld
	}
	return strconv.Quote(key)
}
