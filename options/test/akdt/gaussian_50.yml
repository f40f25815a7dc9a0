# The figures are from Table 1 of the AKDT paper.
base: ../../base/test_akdt_gaussian.yml
name: akdt_gaussian_50
datasets:
  test_CBSD68: {sigma_test: 50, paper: {psnr: 28.68}}
  test_McMaster: {sigma_test: 50, paper: {psnr: 30.95}}
  test_Urban100: {sigma_test: 50, paper: {psnr: 29.82}}
