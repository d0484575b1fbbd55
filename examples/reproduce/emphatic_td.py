"""Sutton and Barto, figure 11.6: emphatic TD on Baird's example, in expectation. The control is plain TD."""

from _baird import plot, value_error, weights
from _report import Report

from lit_drl import EmphaticTD, TDLambda

report = Report("Emphatic TD on Baird's example, with α = 0.03")
emphatic, plain = (value_error(weights(m, 1000, learning_rate=0.03, expected=True)) for m in (EmphaticTD, TDLambda))
plot(report.axes, emphatic, label="Emphatic TD")
plot(report.axes, plain, label="TD")
report.axes.set(yscale="log", ylabel="Value error")
report.compare("Value error after 200 sweeps, from 5.3", emphatic[19], "near 0", emphatic[19] < 0.53)
report.compare("Value error after 1000 sweeps", emphatic[-1], "near 0", emphatic[-1] < 0.01)
report.compare("Control: plain TD after 200 sweeps", plain[19], "diverges", plain[19] > 53)
report.finish()
