# The published procedure on glmnet. Usage: Rscript split_smooth_glmnet.R FOLDER PEOPLE SPLITS
# Prints the seconds of tuning, the seconds of the splits, and the median correlation.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2])
calls <- file.path(arguments[1], "genotypes.bin")
x <- matrix(as.numeric(readBin(calls, "integer", file.size(calls), size = 1)), n)
y <- matrix(readBin(file.path(arguments[1], "traits.bin"), "double", 2 * n), n)
set.seed(1)

fitted_values <- function(trait, selecting, penalty) {
  lasso <- glmnet(x[selecting, ], y[selecting, trait], lambda = penalty)
  kept <- which(as.vector(lasso$beta) != 0)
  lm.fit(cbind(1, x[-selecting, kept, drop = FALSE]), y[-selecting, trait])$fitted.values
}

tuning <- system.time(
  penalties <- sapply(1:2, function(trait) cv.glmnet(x, y[, trait], nfolds = 10)$lambda.min)
)
splits <- system.time(
  estimates <- replicate(as.integer(arguments[3]), {
    half <- sample(n, n %/% 2)
    sapply(list(half, setdiff(seq_len(n), half)), function(selecting) {
      cor(fitted_values(1, selecting, penalties[1]), fitted_values(2, selecting, penalties[2]))
    })
  })
)
seconds <- function(clock) clock[["user.self"]] + clock[["sys.self"]]
cat(seconds(tuning), seconds(splits), median(estimates), "\n")
