package s3store

import (
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	initialRate, minRate, maxRate = 500, 5, 100_000 // requests per second
	// burstSeconds is the size of the token bucket, in seconds of the current rate.
	burstSeconds = 0.05
	// minSampleSize is the number of responses that the throttled fraction covers at low rates.
	minSampleSize = 25
	// minTolerance and maxTolerance bound the throttled fraction up to which the rate is not decreased.
	minTolerance, maxTolerance = 0.02, 0.33
	// toleranceGrowthPerSecond is low enough that the tolerance stays at its minimum at a real rate
	// limit, where each decrease ends the throttling for a few seconds.
	toleranceGrowthPerSecond = 0.015
)

// rateLimiter adapts the request rate to the server. When requests are throttled, the rate decreases
// to the rate that the server has just accepted. It then increases, faster the longer it has not decreased.
//
// It limits the rate and not the concurrency, because one connection to a server that responds in a
// millisecond carries a thousand requests per second.
type rateLimiter struct {
	*rate.Limiter

	mu sync.Mutex
	// These counts decay with a time constant of one second, so accepted is also a rate.
	accepted, responses, throttled float64
	// tolerance grows while no decrease ends the throttling, as when a server has lost some disks.
	tolerance                  float64
	lastResponse, lastDecrease time.Time
}

// recordResponse adapts the rate to the counts of accepted and throttled requests that were sent at sentAt.
func (l *rateLimiter) recordResponse(sentAt time.Time, accepted, throttled float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	elapsed := time.Since(l.lastResponse).Seconds()
	l.lastResponse = time.Now()
	l.accepted = l.accepted*math.Exp(-elapsed) + accepted
	decay := math.Exp(-min(elapsed, (accepted+throttled)/minSampleSize))
	l.responses = l.responses*decay + accepted + throttled
	l.throttled = l.throttled*decay + throttled
	l.tolerance = min(l.tolerance+toleranceGrowthPerSecond*min(elapsed, 1), 1.5*l.throttled/max(l.responses, 1), maxTolerance)

	perSecond := float64(l.Limit())
	noise := math.Sqrt(perSecond) // the standard deviation of a second's count
	if throttled == 0 || l.throttled <= max(minTolerance, l.tolerance)*l.responses+noise/8 {
		// Each accepted request adds to the rate, so the rate of an idle store is constant.
		seconds := time.Since(l.lastDecrease).Seconds()
		perSecond += accepted * min(6, 0.03+0.05*seconds*seconds)
	} else if !sentAt.Before(l.lastDecrease) { // An older request says nothing about the current rate.
		// The rate is halved at most, because accepted lags behind a rate that was increasing.
		perSecond = min(perSecond, max(perSecond/2, 0.98*l.accepted-noise/2))
		l.lastDecrease = time.Now()
	}
	perSecond = min(max(perSecond, minRate), maxRate)
	l.SetLimit(rate.Limit(perSecond))
	l.SetBurst(max(1, int(perSecond*burstSeconds)))
}

// getState returns the number of requests accepted in the last second, and whether the rate has decreased recently.
func (l *rateLimiter) getState() (acceptedRate float64, isAtServerLimit bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accepted * math.Exp(-time.Since(l.lastResponse).Seconds()), time.Since(l.lastDecrease) < 10*time.Second
}
