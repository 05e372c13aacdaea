/** Items in order, found by binary search. No two may compare as equal. */
export class SortedList<T> {
  readonly #items: T[] = [];

  constructor(private readonly isBefore: (a: T, b: T) => boolean) {}

  add(item: T): void {
    this.#items.splice(this.#countUpTo(item), 0, item);
  }

  /** The item must be in the list. */
  delete(item: T): void {
    this.#items.splice(this.#countUpTo(item) - 1, 1);
  }

  /** The first item, or the first that follows `after`, which need not be in the list. */
  first(after?: T): T | undefined {
    return this.#items[after === undefined ? 0 : this.#countUpTo(after)];
  }

  #countUpTo(item: T): number {
    let [low, high] = [0, this.#items.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.isBefore(item, this.#items[middle] as T)) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
