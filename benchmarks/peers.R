# Fits data.csv, writes draws.csv (chain after chain, without group effects) and prints the CPU seconds of sampling.
arguments <- commandArgs(TRUE)
package <- arguments[1]; formula <- as.formula(arguments[2]); family <- arguments[3]; link <- arguments[4]
chains <- as.integer(arguments[5]); seed <- as.integer(arguments[6])
suppressPackageStartupMessages(library(package, character.only = TRUE))
data <- read.csv("data.csv", stringsAsFactors = TRUE)
response <- all.vars(formula)[1]
if (family == "bernoulli" && is.factor(data[[response]])) data[[response]] <- as.integer(data[[response]]) - 1L
if (link == "" && family %in% c("bernoulli", "binomial")) link <- "logit"

law <- function() switch(family, bernoulli = , binomial = binomial(link), gaussian = gaussian(), poisson = poisson(),
                         gamma = Gamma(link), negative_binomial = neg_binomial_2())
cpu <- function(times) times[["user.self"]] + times[["sys.self"]]

with_lme4 <- function(chains, draws) {
  estimate <- function() if (family == "gaussian") lmer(formula, data) else glmer(formula, data, law())
  estimate()  # loads R's lazy code
  list(seconds = cpu(system.time(estimate())))
}

with_rstanarm <- function(chains, draws) {
  grouped <- "|" %in% all.names(formula)
  options <- list(formula, data = data, chains = chains, iter = 2 * draws, seed = seed, refresh = 0, cores = 1,
                  QR = ncol(model.matrix(lme4::nobars(formula), data)) > 2)
  fit <- do.call(if (grouped) stan_glmer else stan_glm, c(options, list(family = law()), if (!grouped) list(mean_PPD = FALSE)))
  kept <- as.matrix(fit)
  list(draws = kept[, !startsWith(colnames(kept), "b["), drop = FALSE], seconds = sum(rstan::get_elapsed_time(fit$stanfit)))
}

# Compiling takes a minute, so each compiled model is kept in the folder that the last argument names.
with_brms <- function(chains, draws) {
  if (!nzchar(system.file("include", package = "BH"))) rstan::rstan_options(boost_lib = "/usr/include")  # Debian's
  code <- make_stancode(formula, data, family = family)
  path <- file.path(arguments[7], paste0(digest::digest(as.character(code)), ".rds"))
  if (file.exists(path)) model <- readRDS(path) else saveRDS(model <- rstan::stan_model(model_code = code), path)
  fit <- rstan::sampling(model, make_standata(formula, data, family = family), chains = chains,
                         iter = 2 * draws, seed = seed, refresh = 0, cores = 1)
  kept <- as.matrix(fit)
  list(draws = kept[, !grepl("^(z_|r_|lp|disc$)", colnames(kept)) & apply(kept, 2, sd) > 0, drop = FALSE],
       seconds = sum(rstan::get_elapsed_time(fit)))
}

with_mcmcpack <- function(chains, draws) {
  sampler <- switch(family, bernoulli = if (link == "probit") MCMCprobit else MCMClogit, gaussian = MCMCregress,
                    poisson = MCMCpoisson, negative_binomial = MCMCnegbin, categorical = MCMCmnl)
  one <- function(chain) sampler(formula, data = data, burnin = draws, mcmc = draws, seed = 100 * seed + chain)
  seconds <- system.time(kept <- do.call(rbind, lapply(seq_len(chains), one)))
  list(draws = kept, seconds = cpu(seconds))
}

if (package == "MCMCpack" && nrow(data) < 5000) invisible(with_mcmcpack(1, 10))  # loads R's lazy code
result <- suppressWarnings(get(paste0("with_", tolower(package)))(chains, 1000))
if (!is.null(result$draws)) write.csv(result$draws, "draws.csv", row.names = FALSE)
cat("\n", result$seconds, "\n")
