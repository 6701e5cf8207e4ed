package testenv

import (
	"io"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"
)

// StartBlackholeProxy returns a connection string that reaches a pool's database through a proxy. After
// startDropping, the proxy keeps its connections open and accepts new ones, but forwards nothing.
func StartBlackholeProxy(t TB, pool *pgxpool.Pool) (url string, startDropping func()) {
	t.Helper()
	config := pool.Config().ConnConfig
	server := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	listener := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { NoError(t, listener.Close()) })

	var isDropping atomic.Bool
	relay := func(from, to net.Conn) {
		_, _ = io.Copy(droppingWriter{to, &isDropping}, from) // It ends when either side closes.
		if isDropping.Load() {
			<-t.Context().Done()
		}
		_ = to.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", server)
			if err != nil {
				_ = client.Close()
				continue
			}
			go relay(client, upstream)
			go relay(upstream, client)
		}
	}()
	port := listener.Addr().(*net.TCPAddr).Port
	return GetURLWith(pool, "port="+strconv.Itoa(port)), func() { isDropping.Store(true) }
}

type droppingWriter struct {
	to         io.Writer
	isDropping *atomic.Bool
}

func (w droppingWriter) Write(data []byte) (int, error) {
	if w.isDropping.Load() {
		return len(data), nil
	}
	return w.to.Write(data)
}
