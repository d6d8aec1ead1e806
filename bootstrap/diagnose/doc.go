// Package diagnose looks at a bootstrap that may have gone wrong. Its calls go on
// where a part is broken, and say which part that was.
//
// [ReadStatus] asks only the bootstrap cluster, and says what is wrong and what
// to do next. [Archive] adds objects, events and logs, from the cluster and from
// the machines, in one file for a bug report.
//
// Nothing here changes the Worker or a machine. A login may create a Bastion,
// which is removed afterwards, and stores a machine's first host key.
package diagnose
