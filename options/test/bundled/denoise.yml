# The bundled `denoise`. The paper's figures are those of the full-size AKDT, from its Table 1.
base: [../../train/bundled/denoise.yml, ../../base/test.yml]
datasets:
  train: ~
  val: ~
  test_15: &CBSD68
    type: GaussianNoiseDataset
    dataroot_gt: datasets/CBSD68
    name: CBSD68_15
    sigma_test: 15
    paper: {psnr: 34.64}
  test_25: {<<: *CBSD68, name: CBSD68_25, sigma_test: 25, paper: {psnr: 31.94}}
  test_50: {<<: *CBSD68, name: CBSD68_50, sigma_test: 50, paper: {psnr: 28.68}}
path:
  pretrain_network_g: denoise
