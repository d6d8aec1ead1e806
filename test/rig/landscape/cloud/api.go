package cloud

import (
	"encoding/json"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
)

// Server is what the API says about a Machine's VM.
type Server struct {
	ProviderID string               `json:"providerID"`
	Addresses  []corev1.NodeAddress `json:"addresses,omitempty"`
}

// API serves the driver, which runs in another process: GET, PUT (with the user
// data as its body) and DELETE on /machines/{name}.
func (a *Account) API() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /machines/{name}", func(w http.ResponseWriter, r *http.Request) {
		if vm := a.Machine(r.PathValue("name")); vm != nil {
			a.describe(w, vm)
		} else {
			http.Error(w, "no such server", http.StatusNotFound)
		}
	})
	mux.HandleFunc("PUT /machines/{name}", func(w http.ResponseWriter, r *http.Request) {
		userData, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		vm, err := a.CreateMachine(r.Context(), r.PathValue("name"), userData)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		a.describe(w, vm)
	})
	mux.HandleFunc("DELETE /machines/{name}", func(w http.ResponseWriter, r *http.Request) {
		if err := a.DeleteMachine(r.PathValue("name")); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	return mux
}

func (a *Account) describe(w io.Writer, vm *VM) {
	server := Server{ProviderID: "local://" + vm.Host.Name}
	if !a.options.HostnameOnly {
		server.Addresses = []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: vm.InternalIP.String()},
			{Type: corev1.NodeInternalDNS, Address: vm.Host.Name},
		}
		if vm.ExternalIP.IsValid() {
			server.Addresses = append(server.Addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: vm.ExternalIP.String()})
		}
	}
	_ = json.NewEncoder(w).Encode(server) // a driver that has hung up asks again
}

// MachineSelector is the key by which a Service selects the VM of a Machine.
const MachineSelector = "machine"
