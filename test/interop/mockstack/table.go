package mockstack

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/uuid"
)

// Kind is a kind of resource, as its API names it.
type Kind string

// The kinds that a project can own.
const (
	Network           Kind = "network"
	Subnet            Kind = "subnet"
	Router            Kind = "router"
	Port              Kind = "port"
	FloatingIP        Kind = "floatingip"
	SecurityGroup     Kind = "security_group"
	SecurityGroupRule Kind = "security_group_rule"
	KeyPair           Kind = "keypair"
	ServerGroup       Kind = "server_group"
	Server            Kind = "server"
	RecordSet         Kind = "recordset"
)

func (k Kind) plural() string { return string(k) + "s" }

// title turns security_group into SecurityGroup.
func (k Kind) title() (title string) {
	for word := range strings.SplitSeq(string(k), "_") {
		title += strings.ToUpper(word[:1]) + word[1:]
	}
	return title
}

// common holds the attributes of every resource.
type common struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Status      string `json:"status"`

	// provided marks what the cloud has from the start.
	provided bool
}

func (c *common) attributes() *common { return c }

type row interface{ attributes() *common }

// table holds the resources of one kind, from the oldest to the newest.
type table[T row] struct {
	kind Kind
	rows []T
	// filters has the query parameters that do more than compare an attribute.
	filters map[string]func(row T, value string) bool
}

func (t *table[T]) add(r T) T {
	a := r.attributes()
	a.ID, a.Status = cmp.Or(a.ID, string(uuid.NewUUID())), cmp.Or(a.Status, "ACTIVE")
	t.rows = append(t.rows, r)
	return r
}

func (t *table[T]) first(matches func(T) bool) (r T, found bool) {
	if i := slices.IndexFunc(t.rows, matches); i >= 0 {
		return t.rows[i], true
	}
	return r, false
}

func (t *table[T]) where(matches func(T) bool) []T {
	return slices.DeleteFunc(append([]T{}, t.rows...), func(r T) bool { return !matches(r) })
}

func (t *table[T]) named(name string) (T, bool) {
	return t.first(func(r T) bool { return r.attributes().Name == name })
}

func (t *table[T]) get(id string) (T, error) {
	r, found := t.first(func(r T) bool { return r.attributes().ID == id })
	if !found {
		return r, refuse(http.StatusNotFound, t.kind.title()+"NotFound", "%s %s could not be found.", t.kind.title(), id)
	}
	return r, nil
}

func (t *table[T]) remove(matches func(T) bool) { t.rows = slices.DeleteFunc(t.rows, matches) }

func (t *table[T]) owned() (resources []Resource) {
	for _, r := range t.rows {
		if a := r.attributes(); !a.provided {
			resources = append(resources, Resource{t.kind, a.ID, cmp.Or(a.Name, a.Description)})
		}
	}
	return resources
}

// wrap returns the answer that holds one resource.
func (t *table[T]) wrap(r T) object { return object{string(t.kind): r} }

// show answers a request for the resource whose ID is in the path.
func (t *table[T]) show(r *http.Request) (object, error) {
	found, err := t.get(r.PathValue("id"))
	return t.wrap(found), err
}

// change returns a handler that calls apply with the resource whose ID is in the path.
func (t *table[T]) change(apply func(*http.Request, T) (object, error)) func(*http.Request) (object, error) {
	return func(r *http.Request) (object, error) {
		found, err := t.get(r.PathValue("id"))
		if err != nil {
			return nil, err
		}
		if found.attributes().provided {
			return nil, refuse(http.StatusForbidden, "PolicyNotAuthorized", "%s %s belongs to another project.", t.kind.title(), found.attributes().ID)
		}
		return apply(r, found)
	}
}

// deletion returns a handler that deletes the resource whose ID is in the path.
// release refuses that, or removes what goes with the resource. It may be nil.
func (t *table[T]) deletion(release func(T) error) func(*http.Request) (object, error) {
	return t.change(func(_ *http.Request, found T) (object, error) {
		if release != nil {
			if err := release(found); err != nil {
				return nil, err
			}
		}
		t.remove(func(r T) bool { return r.attributes() == found.attributes() })
		return nil, nil
	})
}
