package pg_test

import (
	"context"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/internal/pg"
)

func TestMain(m *testing.M) { Main(m) }

func TestWithTx_ServerTreatsBackslashAsEscape(t *testing.T) {
	t.Parallel()
	for name, route := range ConnectionRoutes {
		t.Run(name, func(t *testing.T) {
			direct := NewEmptyDatabase(t, "")
			Exec(t, direct, "ALTER DATABASE "+direct.Config().ConnConfig.Database+" SET standard_conforming_strings = off")
			pool := route(t, Connect(t, GetURL(direct)))
			NoError(t, pg.WithTx(t.Context(), pool, pg.TxOptions{StatementTimeout: time.Minute}, func(tx *pg.Tx) error {
				Equal(t, "the literal", Must(tx.QueryValue[string](t.Context(), `SELECT '\d+'`))(t), `\d+`)
				return nil
			}))
			NoError(t, pg.TryWithLock(t.Context(), pool, "lock", func(context.Context) error { return nil }))
		})
	}
}

func TestWithTx_ChecksClientConnection(t *testing.T) {
	t.Parallel()
	NoError(t, pg.WithTx(t.Context(), NewEmptyDatabase(t, ""), pg.TxOptions{StatementTimeout: time.Minute}, func(tx *pg.Tx) error {
		Equal(t, "interval", Must(tx.QueryValue[string](t.Context(), "SHOW client_connection_check_interval"))(t), "1s")
		return nil
	}))
}
