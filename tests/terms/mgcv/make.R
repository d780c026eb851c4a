# Writes mgcv's bases and penalties for test_smooths.py. Run it in this folder: Rscript make.R
library(mgcv)
set.seed(1)
rows <- data.frame(x = round(rexp(300), 4), y = round(runif(300, 0, 5), 4), month = round(runif(300, 0, 12), 2))
rows$dose <- round(rows$y * 3) * 100
write.csv(rows, "rows.csv", row.names = FALSE, quote = FALSE)

# The basis is stored at some training rows, and at the same rows moved beyond the data.
at <- rbind(rows[1:35, ], rows[1:5, ] * 3 - 2)
store <- function(name, term, knots = NULL) {
  smooth <- smoothCon(term, rows, knots, scale.penalty = FALSE)[[1]]
  both <- rbind(PredictMat(smooth, at), smooth$S[[1]])
  write.table(signif(both, 12), paste0(name, ".csv"), sep = ",", row.names = FALSE, col.names = FALSE)
}
store("curve", s(x))
store("ties", s(dose, k = 7))
store("surface", s(x, y, k = 20))
store("cycle", s(month, bs = "cc", k = 9), list(month = seq(0, 12, length.out = 9)))

set.seed(2)
rows$z <- round(sin(2 * rows$y) + rows$x / 2 + rnorm(300, 0, 0.5), 4)
fit <- gam(z ~ s(x) + s(y, k = 15), data = rows, method = "REML")
write.csv(data.frame(z = rows$z, fitted = round(fitted(fit), 4)), "fit.csv", row.names = FALSE)
print(summary(fit)$edf)
