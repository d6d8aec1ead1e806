package mockstack

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
)

// pageSize is small, so that a client that ignores the next page misses something.
const pageSize = 2

// list answers a request for a list, as Neutron and Nova do.
func (t *table[T]) list(r *http.Request) (object, error) {
	rows, next, err := t.page(r)
	body := object{t.kind.plural(): rows}
	if next != "" {
		body[t.kind.plural()+"_links"] = []object{{"rel": "next", "href": next}}
	}
	return body, err
}

// page returns the rows that the query selects, and the URL of the next page if there is one.
func (t *table[T]) page(r *http.Request) (rows []T, next string, err error) {
	query, start, limit := r.URL.Query(), 0, pageSize
	if query.Has("marker") {
		start = 1 + slices.IndexFunc(t.rows, func(row T) bool { return row.attributes().ID == query.Get("marker") })
		if start == 0 {
			return nil, "", badRequest("Marker %s could not be found.", query.Get("marker"))
		}
	}
	if query.Has("limit") {
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 {
			return nil, "", badRequest("Limit must be an integer greater than 0, not '%s'.", query.Get("limit"))
		}
	}
	rows = []T{}
	for _, row := range t.rows[start:] {
		selected, err := t.selects(query, row)
		switch {
		case err != nil:
			return nil, "", err
		case !selected:
		case len(rows) == min(limit, pageSize):
			query.Set("marker", rows[len(rows)-1].attributes().ID)
			return rows, baseURL(r) + r.URL.Path + "?" + query.Encode(), nil
		default:
			rows = append(rows, row)
		}
	}
	return rows, "", nil
}

// selects reports whether the row has one of the values of each filter in the query.
func (t *table[T]) selects(query url.Values, row T) (bool, error) {
	text, err := json.Marshal(row)
	if err != nil {
		return false, err
	}
	var attributes object
	if err := json.Unmarshal(text, &attributes); err != nil {
		return false, err
	}
	selected := true
	for name, values := range query {
		attribute, known := attributes[name]
		switch filter := t.filters[name]; {
		case name == "marker" || name == "limit":
		case filter != nil:
			selected = selected && slices.ContainsFunc(values, func(value string) bool { return filter(row, value) })
		case known:
			selected = selected && slices.Contains(values, fmt.Sprint(attribute))
		default:
			return false, badRequest("['%s'] is invalid attribute for filtering", name)
		}
	}
	return selected, nil
}

// baseURL returns the cloud's address as the client has used it.
func baseURL(r *http.Request) string { return "http://" + r.Host }
