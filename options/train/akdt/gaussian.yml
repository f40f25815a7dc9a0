# One blind model for colour Gaussian noise.
base: ../../base/akdt_training.yml
name: akdt_gaussian
datasets:
  train:
    name: DFWB
    type: GaussianNoiseDataset
    dataroot_gt:
      - datasets/DIV2K/gt.lmdb
      - datasets/Flickr2K/gt.lmdb
      - datasets/BSD400/gt.lmdb
      - datasets/WED/gt.lmdb
    sigma_type: random
    sigma_range: [0, 50]
  val: {name: CBSD68, type: GaussianNoiseDataset, dataroot_gt: datasets/CBSD68, sigma_test: 25}
