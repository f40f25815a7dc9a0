# The five super-resolution benchmarks. The inputs are made from the clean images.
base: test.yml
datasets:
  test_Set5: {name: Set5, type: BicubicDataset, dataroot_gt: datasets/Set5/HR}
  test_Set14: {name: Set14, type: BicubicDataset, dataroot_gt: datasets/Set14/HR}
  test_BSD100: {name: BSD100, type: BicubicDataset, dataroot_gt: datasets/BSD100/HR}
  test_Urban100: {name: Urban100, type: BicubicDataset, dataroot_gt: datasets/Urban100/HR}
  test_Manga109: {name: Manga109, type: BicubicDataset, dataroot_gt: datasets/Manga109/HR}
