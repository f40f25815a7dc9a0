# The figures are from Table 1 of the AKDT paper.
base: ../../base/test_akdt_gaussian.yml
name: akdt_gaussian_15
datasets:
  test_CBSD68: {sigma_test: 15, paper: {psnr: 34.64}}
  test_McMaster: {sigma_test: 15, paper: {psnr: 36.71}}
  test_Urban100: {sigma_test: 15, paper: {psnr: 35.63}}
