// Package safetext handles text that we did not write ourselves. It makes such text
// safe to print or to pass to a shell, hides secrets in it, and limits its size.
package safetext
