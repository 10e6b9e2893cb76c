const filters = document.getElementById("filters");
const trials = [...document.querySelectorAll("#trials > details")];
const texts = trials.map((trial) => trial.textContent.toLowerCase());

filters.addEventListener("input", () => {
  const choices = [...filters.querySelectorAll("select")].filter((select) => select.value);
  const search = filters.querySelector("input").value.trim().toLowerCase();
  trials.forEach((trial, i) => {
    trial.hidden = !texts[i].includes(search) || choices.some(({ name, value }) => trial.dataset[name] !== value);
  });
  filters.querySelector("output").textContent = `${trials.filter((trial) => !trial.hidden).length} shown`;
});
