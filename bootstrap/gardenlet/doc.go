// Package gardenlet makes the very first deployment of a gardenlet, from a
// Gardenlet resource and Gardener's gardenlet chart.
//
// [Deploy] makes a bootstrap token in the garden cluster, renders the chart
// with a kubeconfig that holds the token, and applies it to the target cluster.
// [Wait] waits for the rollout. [AddTo] puts both on a flow.Graph. The target is
// any rest.Config, so it may be one from bootstrap.Connector.RESTConfig that
// only the SSH tunnel can reach.
//
// From there on the gardenlet trades the token for a certificate, registers its
// Seed and upgrades itself, so this package never upgrades or removes one.
// There is no Helm release, as there is none when Gardener deploys the chart.
//
// The token is stored in one Secret in each cluster, and never appears in an
// error, log line or event. This is the only package of the library that links
// Helm.
package gardenlet
