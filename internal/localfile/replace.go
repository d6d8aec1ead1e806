package localfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// This file replaces a local file that holds credentials.

// Replace replaces the file at path, or the one that it links to, with data and
// the mode 0600. After an error or a crash, the old file is whole.
func Replace(path string, data []byte) error {
	return ReplaceStream(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// ReplaceStream is like [Replace], but takes the data from a function that writes it.
func ReplaceStream(path string, fill func(io.Writer) error) error {
	target, temp, err := begin(path)
	if err != nil {
		return err
	}
	err = errors.Join(fill(temp), temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), target)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Join(err, os.Remove(temp.Name())))
	}
	return nil
}

// CheckReplaceable returns an error if [Replace] could not even start, for example because
// the directory is missing or read-only. It leaves the file as it is.
func CheckReplaceable(path string) error {
	_, temp, err := begin(path)
	if err != nil {
		return err
	}
	return errors.Join(temp.Close(), os.Remove(temp.Name()))
}

// begin returns the file to replace, and a temporary one beside it.
func begin(path string) (target string, temp *os.File, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", nil, fmt.Errorf("write %s: it is not a regular file", path)
	}
	target, err = filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		target, err = path, nil
	}
	if err == nil {
		temp, err = os.CreateTemp(filepath.Dir(target), ".gardenboot-*")
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err // the temporary name would only confuse
	}
	if err != nil {
		return "", nil, fmt.Errorf("write %s: %w", path, err)
	}
	return target, temp, nil
}
