# 4 P150 cards with no cable between them.
arch: {0: blackhole, 1: blackhole, 2: blackhole, 3: blackhole}
chips: {}
chip_unique_ids: {0: 2000, 1: 2001, 2: 2002, 3: 2003}
ethernet_connections: []
chips_with_mmio:
- {0: 0}
- {1: 1}
- {2: 2}
- {3: 3}
harvesting:
  0: {noc_translation: true, harvest_mask: 3, eth_harvesting_mask: 288, pcie_harvesting_mask: 2}
  1: {noc_translation: true, harvest_mask: 3, eth_harvesting_mask: 288, pcie_harvesting_mask: 2}
  2: {noc_translation: true, harvest_mask: 3, eth_harvesting_mask: 288, pcie_harvesting_mask: 2}
  3: {noc_translation: true, harvest_mask: 3, eth_harvesting_mask: 288, pcie_harvesting_mask: 2}
boards:
- - {board_id: 4398046511120}
  - {board_type: p150}
  - chips: [0]
- - {board_id: 4398046511121}
  - {board_type: p150}
  - chips: [1]
- - {board_id: 4398046511122}
  - {board_type: p150}
  - chips: [2]
- - {board_id: 4398046511123}
  - {board_type: p150}
  - chips: [3]
asic_locations: {0: 0, 1: 0, 2: 0, 3: 0}
