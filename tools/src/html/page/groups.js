// The root of each labelled stack is a site that stands for all its labels. It is hidden, or shows one of them.

import { data } from "./data.js";
import { NONE, Tree } from "./tree.js";

/** @param {number} detail @param {number} group A key's number, or `NONE`. */
export function groupedTree(detail, group) {
  const { sites, keys } = data.groups;
  sites.forEach((number, set) => {
    const site = data.sites[number];
    site.detail = group === NONE ? Infinity : 0;
    if (group !== NONE) site.frame = keys[group].frames[set];
  });
  return new Tree(detail);
}
