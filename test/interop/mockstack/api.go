package mockstack

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// This file has what all services share: routes, request bodies and errors.

// object is a JSON object in an answer.
type object = map[string]any

// refusal is an answer with a status of 400 or more.
type refusal struct {
	status int
	// exception is what Neutron and Designate give as the error's type.
	exception string
	message   string
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, exception, format string, args ...any) error {
	return &refusal{status, exception, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "BadRequest", format, args...)
}

// service is the path below which an API is served.
type service string

const (
	keystone  service = IdentityPath
	neutron   service = "/network/v2.0"
	nova      service = "/compute/v2.1"
	glance    service = "/image/v2"
	designate service = "/dns/v2"
	octavia   service = "/load-balancer/v2.0"
)

// errorBody returns the refusal in the form of the service. Each has its own.
func (s service) errorBody(r *refusal) object {
	switch s {
	case neutron:
		return object{"NeutronError": object{"type": r.exception, "message": r.message, "detail": ""}}
	case nova:
		names := map[int]string{400: "badRequest", 403: "forbidden", 404: "itemNotFound", 409: "conflictingRequest", 500: "computeFault"}
		return object{names[r.status]: object{"code": r.status, "message": r.message}}
	case designate:
		return object{"code": r.status, "type": r.exception, "message": r.message}
	}
	return object{"error": object{"code": r.status, "title": http.StatusText(r.status), "message": r.message}}
}

// handle serves a route such as "GET /networks" to those who have a token. status
// is that of an answer without an error.
func (c *Cloud) handle(s service, route string, status int, answer func(*http.Request) (object, error)) {
	method, path, _ := strings.Cut(route, " ")
	c.mux.HandleFunc(method+" "+string(s)+path, func(w http.ResponseWriter, r *http.Request) {
		if !c.tokens[r.Header.Get("X-Auth-Token")] {
			keystone.writeError(w, errUnauthenticated)
		} else if body, err := answer(r); err != nil {
			s.writeError(w, err)
		} else {
			write(w, status, body)
		}
	})
}

func (s service) writeError(w http.ResponseWriter, err error) {
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		refused = &refusal{http.StatusInternalServerError, "InternalError", err.Error()}
	}
	write(w, refused.status, s.errorBody(refused))
}

func write(w http.ResponseWriter, status int, body object) {
	if body == nil {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have left
}

// decode reads a request's body into target. The body may set only the given
// attributes. Unless envelope is empty, they are inside an object of that name.
func decode[T any](r *http.Request, envelope Kind, target *T, attributes ...string) error {
	var body map[string]json.RawMessage
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return badRequest("Malformed request body: %v", err)
	}
	if envelope != "" {
		inner := body[string(envelope)]
		body = nil
		if err := json.Unmarshal(inner, &body); err != nil {
			return badRequest("Unable to find '%s' in request body", envelope)
		}
	}
	for name := range body {
		if !slices.Contains(attributes, name) {
			return badRequest("Unrecognized attribute(s) '%s'", name)
		}
	}
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	strict := json.NewDecoder(bytes.NewReader(text))
	strict.DisallowUnknownFields()
	if err := strict.Decode(target); err != nil {
		return badRequest("Invalid input: %v", err)
	}
	return nil
}
