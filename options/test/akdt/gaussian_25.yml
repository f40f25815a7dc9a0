# The figures are from Table 1 of the AKDT paper.
base: ../../base/test_akdt_gaussian.yml
name: akdt_gaussian_25
datasets:
  test_CBSD68: {sigma_test: 25, paper: {psnr: 31.94}}
  test_McMaster: {sigma_test: 25, paper: {psnr: 34.21}}
  test_Urban100: {sigma_test: 25, paper: {psnr: 33.14}}
