import type { Random } from '../../core/util/ids.ts';

const MANNERS = 'bold brisk calm deft eager fleet keen lively merry nimble quiet spry steady swift wary wise'.split(
  ' ',
);
const BIRDS = 'avocet crane dunlin egret finch heron ibis kestrel lark linnet oriole plover rook swift tern wren'.split(
  ' ',
);

export function randomName(random: Random): string {
  return `${MANNERS[random(MANNERS.length)]}_${BIRDS[random(BIRDS.length)]}_${random(10_000)}`;
}
