package main

import (
	"errors"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/publishertest"
)

func TestMain(m *testing.M) { Main(m) }

func TestPublishFiles_InMemoryStore(t *testing.T) {
	pool := NewDatabase(t) // In your module: an empty database on which migrate.Up has run.
	store := new(publishertest.Store)
	p := publisher.New(publisher.Config{Pool: pool, Store: store})
	paths := []string{"../records/valid/aws-ec2-rebuild.json"}

	stats := Must(publishFiles(t.Context(), p, paths))(t)
	Equal(t, "created records", stats.Drain.Created, 1)
	Equal(t, "archived envelopes and VEX documents", len(store.GetObjects(publisher.ApprovedPrefix)), 2)

	stats, err := publishFiles(t.Context(), p, append(paths, "../records/invalid/fixed-without-a-date.json"))
	Equal(t, "unchanged records", stats.Unchanged, 1)
	if !errors.Is(err, publisher.ErrRejected) {
		t.Fatalf("error is %v, expected ErrRejected", err)
	}
}
