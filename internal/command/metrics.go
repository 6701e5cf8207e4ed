package command

import (
	"bytes"
	"maps"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// Labels identify one sample of a gauge.
type Labels map[string]string

// Metrics collects gauges for Prometheus. The zero value is ready to use.
type Metrics struct{ gauges []*dto.MetricFamily }

// Gauge is one metric of a [Metrics].
type Gauge struct{ family *dto.MetricFamily }

// AddGauge adds a gauge. A gauge without samples is omitted from the output.
func (m *Metrics) AddGauge(name, help string) Gauge {
	family := &dto.MetricFamily{Name: &name, Help: &help, Type: dto.MetricType_GAUGE.Enum()}
	m.gauges = append(m.gauges, family)
	return Gauge{family}
}

// SetBool adds a sample of 1 or 0.
func (g Gauge) SetBool(isTrue bool, labels Labels) {
	value := 0
	if isTrue {
		value = 1
	}
	g.Set(value, labels)
}

// Set adds a sample. The labels may be nil.
func (g Gauge) Set[N int | int64 | float64](value N, labels Labels) {
	sample := &dto.Metric{Gauge: &dto.Gauge{Value: new(float64(value))}}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		sample.Label = append(sample.Label, &dto.LabelPair{Name: &name, Value: new(labels[name])})
	}
	g.family.Metric = append(g.family.Metric, sample)
}

// WriteMetrics writes metrics in the Prometheus text format to path, as [Invocation.WriteFile] does.
func (i *Invocation) WriteMetrics(path string, metrics *Metrics) error {
	var text bytes.Buffer
	for _, family := range metrics.gauges {
		if len(family.Metric) == 0 {
			continue
		}
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return err
		}
	}
	return i.WriteFile(path, text.Bytes())
}
