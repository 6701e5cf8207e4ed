package publisher_test

import (
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

// The outbox fills and empties constantly, so its statistics often report that it is empty when it is not.
func TestOutbox_StaleStatistics(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const fill = `INSERT INTO vdbkit_vex_outbox
		SELECT n, 'aws', 'ec2', 'instance', 2, 'elsewhere', n, 1, repeat('x', 1500), '{}', NULL, 1 FROM generate_series(1, 3000) n`
	Exec(t, f.pool, `ALTER TABLE vdbkit_vex_outbox SET (autovacuum_enabled = off)`)
	Exec(t, f.pool, fill)
	f.emptyTables("vdbkit_vex_outbox")
	Exec(t, f.pool, `VACUUM (ANALYZE, TRUNCATE false) vdbkit_vex_outbox`)
	Exec(t, f.pool, fill)
	Equal(t, "counts", f.publish(sample.NewEnvelopes(250)...), "250 created, 250 vex")
}
