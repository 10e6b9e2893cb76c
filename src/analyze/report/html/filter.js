const filters = /** @type {HTMLElement} */ (document.getElementById("filters"));
const input = /** @type {HTMLInputElement} */ (filters.querySelector("input"));
const output = /** @type {HTMLOutputElement} */ (filters.querySelector("output"));
const trials = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("#trials > details")]);
const texts = trials.map((trial) => trial.textContent.toLowerCase());

filters.addEventListener("input", () => {
  const choices = [...filters.querySelectorAll("select")].filter((select) => select.value);
  const search = input.value.trim().toLowerCase();
  trials.forEach((trial, i) => {
    trial.hidden = !texts[i].includes(search) || choices.some(({ name, value }) => trial.dataset[name] !== value);
  });
  output.textContent = `${trials.filter((trial) => !trial.hidden).length} shown`;
});
