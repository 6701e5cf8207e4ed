package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// maxFixBytes limits the size of a file for --fix, which holds the old and the new content in memory.
const maxFixBytes = 1 << 30

// fixResult is the outcome for a file that `validate --fix` changed or could not change.
type fixResult struct {
	File        string `json:"file"`
	VectorCount int    `json:"vectors"`
	Error       string `json:"error,omitzero"`
}

// fixFiles corrects the vectors in each file. Without --json, it prints each result. It leaves
// cancellation and unreadable paths for the following validation to report.
func fixFiles(ctx context.Context, cmd *command.Invocation, files []string) ([]fixResult, error) {
	if slices.Contains(files, crit.StdinPath) {
		return nil, command.NewUsageError("--fix rewrites files, so PATH cannot be stdin")
	}
	results := []fixResult{}
	for i := 0; i < len(files) && ctx.Err() == nil; i++ {
		vectorCount, err := fixFile(cmd, files[i])
		result, message := fixResult{File: files[i], VectorCount: vectorCount}, "fixed "+text.FormatCount(vectorCount, "vector")
		if err != nil {
			result, message = fixResult{File: files[i], Error: err.Error()}, "not fixed: "+err.Error()
		} else if vectorCount == 0 {
			continue
		}
		results = append(results, result)
		if !cmd.Bool("json") {
			cmd.PrintLine("%s: %s", result.File, message)
		}
	}
	return results, nil
}

func fixFile(cmd *command.Invocation, path string) (vectorCount int, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil || info.IsDir():
		return 0, nil //nolint:nilerr // The following validation reports the path as unreadable.
	case !info.Mode().IsRegular():
		return 0, errors.New("it is not a regular file")
	case info.Size() > maxFixBytes:
		return 0, fmt.Errorf("it is larger than the limit of %d bytes", maxFixBytes)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	fixed, vectorCount := crit.FixVectors(data)
	if vectorCount == 0 {
		return 0, nil
	}
	// An atomic replacement needs write permission only on the directory, so it would ignore the mode.
	if info.Mode()&0o222 == 0 {
		return 0, errors.New("it is read-only")
	}
	return vectorCount, cmd.WriteFile(path, fixed)
}
