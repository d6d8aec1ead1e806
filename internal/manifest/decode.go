package manifest

import (
	"cmp"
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
	jsonserializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"
)

// document adds the object of a document, or the items of its List.
func (p *parser) document(source Source, doc document) {
	var value any
	// Decode once without a Go type. The typed decoding further down does not
	// look into a providerConfig, and would miss duplicate keys there.
	duplicates, err := strictjson.UnmarshalStrict(doc.json, &value)
	items, isList, listErr := itemsOf(value)
	if err := cmp.Or(doc.err, withoutValues(err), withoutValues(duplicates...), listErr); err != nil {
		p.faults.AddAt(source, err)
		return
	}
	for i, item := range items {
		if isList {
			source.Item = i + 1
		}
		if m, err := decodeObject(item, p.scheme); err != nil {
			p.faults.AddAt(source, err)
		} else {
			m.Source = source
			p.all = append(p.all, m)
		}
	}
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
	made, _ := scheme.New(schema.FromAPIVersionAndKind(version, name))
	obj, ok := made.(client.Object)
	if !ok {
		return Manifest{}, fmt.Errorf("unknown kind %.100q of %.100q", name, version)
	}
	if _, isSecret := obj.(*corev1.Secret); isSecret {
		if err := checkSecret(fields); err != nil {
			return Manifest{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	data, _ := json.Marshal(fields) // cannot fail: the fields came from JSON
	codec := jsonserializer.NewSerializerWithOptions(jsonserializer.DefaultMetaFactory, scheme, scheme, jsonserializer.SerializerOptions{Strict: true})
	_, _, err := codec.Decode(data, nil, obj)
	switch strict, isStrict := runtime.AsStrictDecodingError(err); {
	case isStrict:
		return Manifest{}, fmt.Errorf("%s: %w", name, withoutValues(strict.Errors()...))
	case err != nil:
		return Manifest{}, fmt.Errorf("%s: %w", name, withoutValues(err))
	case obj.GetName() == "":
		return Manifest{}, fmt.Errorf("%s: metadata.name is missing", name)
	}
	return Manifest{Object: obj, JSON: data}, nil
}

// checkSecret checks a Secret's data before it is decoded. The decoder would
// not say which key has the wrong value.
func checkSecret(fields map[string]any) error {
	for _, field := range []string{"data", "stringData"} {
		values, _ := fields[field].(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, isText := values[key].(string)
			switch _, err := base64.StdEncoding.DecodeString(text); {
			case len(validation.IsConfigMapKey(key)) > 0:
				return fmt.Errorf(`a key of %s has characters other than letters, digits, "-", "_" and ".": is the space after a colon missing?`, field)
			case values[key] == nil: // the key is not named: in "{a: b,c}" it is part of a value
				return fmt.Errorf("a value of %s is not text (it is empty): put it in quotes", field)
			case !isText:
				return fmt.Errorf("a value of %s is not text (that of %s): put it in quotes", field, key)
			case field == "data" && err != nil:
				return fmt.Errorf("data[%s] is not base64: plain text goes in stringData", key)
			}
		}
	}
	return nil
}

// number matches a number in an error of the JSON decoder. That is the only
// kind of value that its errors quote.
var number = regexp.MustCompile(`number [-+.\deE]+`)

// withoutValues joins the JSON decoder's errors. It removes anything that may
// be a value, since that could be a secret.
func withoutValues(errs ...error) error {
	if len(errs) == 0 || errs[0] == nil {
		return nil
	}
	var texts []string
	for _, err := range errs {
		if field, ok := errors.AsType[strictjson.FieldError](err); ok && !plainKey.MatchString(field.FieldPath()) {
			field.SetFieldPath(withheld)
		}
		texts = append(texts, number.ReplaceAllString(strings.TrimPrefix(err.Error(), "json: "), "number"))
	}
	return errors.New(strings.Join(texts, ", "))
}

// plainKey matches what looks like a key or a path of keys. We show nothing
// else in an error, since it may be a secret value in the wrong place.
var plainKey = regexp.MustCompile(`^[\pL\d_./\[\]-]{1,200}$`)

const withheld = "(not shown: it looks like a value)"

func quoteKey(key string) string {
	if !plainKey.MatchString(key) {
		return withheld
	}
	return strconv.Quote(key)
}
