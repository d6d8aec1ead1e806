package mockstack

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"time"
)

// Keystone does not tell what is wrong with a login.
var errUnauthenticated = refuse(http.StatusUnauthorized, "", "The request you have made requires authentication.")

// login is the body of a request for a token.
type login struct {
	Auth struct {
		Identity struct {
			Methods  []string
			Password struct {
				User struct {
					inDomain
					Password string
				}
			}
			ApplicationCredential struct{ ID, Secret string } `json:"application_credential"`
		}
		Scope struct{ Project inDomain }
	}
}

// inDomain names a user or a project.
type inDomain struct {
	Name   string
	Domain struct{ Name string }
}

func (n inDomain) is(name string) bool { return n.Name == name && n.Domain.Name == Domain }

func (l login) check() error {
	identity := l.Auth.Identity
	user, credential := identity.Password.User, identity.ApplicationCredential
	switch {
	case slices.Equal(identity.Methods, []string{"password"}):
		if user.is(User) && user.Password == Password && l.Auth.Scope.Project.is(Project) {
			return nil
		}
	case slices.Equal(identity.Methods, []string{"application_credential"}):
		if credential.ID != ApplicationCredentialID {
			return refuse(http.StatusNotFound, "", "Could not find Application Credential: %s.", credential.ID)
		}
		if credential.Secret == ApplicationCredentialSecret {
			return nil
		}
	}
	return errUnauthenticated
}

// RevokeTokens makes all tokens invalid, as their expiry would.
func (c *Cloud) RevokeTokens() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.tokens)
}

func (c *Cloud) serveIdentity() {
	services := []service{neutron, nova, glance, designate, octavia}
	for _, s := range services {
		root, version := path.Split(string(s))
		c.mux.HandleFunc("GET "+root+"{$}", func(w http.ResponseWriter, _ *http.Request) {
			write(w, http.StatusOK, object{"versions": []object{{"id": version, "status": "CURRENT"}}})
		})
	}
	c.mux.HandleFunc("POST "+IdentityPath+"/auth/tokens", func(w http.ResponseWriter, r *http.Request) {
		var l login
		if err := json.NewDecoder(r.Body).Decode(&l); err != nil {
			keystone.writeError(w, badRequest("Malformed request body: %v", err))
			return
		}
		if err := l.check(); err != nil {
			keystone.writeError(w, err)
			return
		}
		var catalog []object
		for _, s := range services {
			catalog = append(catalog, s.catalogEntry(r))
		}
		token := rand.Text()
		c.tokens[token] = true
		w.Header().Set("X-Subject-Token", token)
		write(w, http.StatusCreated, object{"token": object{"expires_at": time.Now().Add(time.Hour).UTC(), "catalog": catalog}})
	})
}

func (s service) catalogEntry(r *http.Request) object {
	root := path.Dir(string(s))
	url := baseURL(r) + root
	if s == nova { // only its URL has the version
		url = baseURL(r) + string(s)
	}
	return object{"type": path.Base(root), "endpoints": []object{{"interface": "public", "region": Region, "region_id": Region, "url": url}}}
}
