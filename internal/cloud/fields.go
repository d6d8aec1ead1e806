package cloud

import (
	"embed"
	"strings"
)

// The files are made from the extensions' Go types. After changing a Version, run
// "UPDATE_GOLDEN=1 go test -tags upstream ./internal/cloud".
//
//go:embed fields
var fieldFiles embed.FS

// FieldType is what a field of a provider config holds.
type FieldType string

// The types of fields. What an Opaque one holds is not known, or may have any keys.
const (
	Text    FieldType = "text"
	Number  FieldType = "number"
	Boolean FieldType = "boolean"
	List    FieldType = "list"
	Object  FieldType = "object"
	Opaque  FieldType = "opaque"
)

// Fields returns every field of the extension's provider configs, by a path that starts
// with the kind, such as "InfrastructureConfig.networks.zones[].name".
func (c Cloud) Fields() map[string]FieldType {
	text, _ := fieldFiles.ReadFile("fields/" + c.Type + ".txt") // an unknown cloud has none
	fields := map[string]FieldType{}
	for line := range strings.Lines(string(text)) {
		path, fieldType, _ := strings.Cut(strings.TrimSpace(line), " ")
		fields[path] = FieldType(fieldType)
	}
	return fields
}

// APIVersion returns that of the extension's provider configs.
func (c Cloud) APIVersion() string { return c.Type + ".provider.extensions.gardener.cloud/v1alpha1" }
