import type { Node, Push } from './records.ts';

// A push counts once an admin has begun it and its node has said that it has the image. So a node cannot draw tasks to
// itself by its own word, and a push that fails everywhere changes nothing.

/** By name, the fingerprint of the image that was pushed last. */
export type PushedImages = ReadonlyMap<string, string>;

export function hasImage({ description }: Node, name: string, fingerprint: string | undefined): boolean {
  return description.PushedImages?.[name] === fingerprint;
}

const known = new WeakMap<ReadonlyMap<string, Node>, PushedImages>();

/** It is worked out once for each state of the fleet. */
export function pushedImages(nodes: ReadonlyMap<string, Node>): PushedImages {
  const images = known.get(nodes) ?? latestOf([...nodes.values()]);
  known.set(nodes, images);
  return images;
}

function latestOf(nodes: Node[]): PushedImages {
  const done = nodes.flatMap(
    (node) => node.pushes?.filter((push) => hasImage(node, push.name, push.fingerprint)) ?? [],
  );
  done.sort((a, b) => a.at - b.at || a.fingerprint.localeCompare(b.fingerprint));
  return new Map(done.map(({ name, fingerprint }) => [name, fingerprint]));
}

/** Long enough for any push to end. */
const UNDER_WAY_MS = 6 * 3600_000;

/** The node's pushes once this one has begun. It keeps those that it has, and others' that may be under way. */
export function withPush(node: Node, push: Push): Push[] {
  const isKept = ({ name, fingerprint, at }: Push): boolean =>
    name === push.name
      ? fingerprint !== push.fingerprint && hasImage(node, name, fingerprint)
      : hasImage(node, name, fingerprint) || push.at - at < UNDER_WAY_MS;
  return [...(node.pushes ?? []).filter(isKept), push];
}
